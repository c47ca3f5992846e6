#include "server/worker/shared_tensors.h"

#include <sys/mman.h>

#include "base/numbers.h"
#include "tuning/tensor.h"

namespace hone {
namespace {

int64_t TotalBytes(const v1::Problem& problem) {
  int64_t total = 1;  // An empty mapping is an error.
  for (const v1::Tensor* tensor : TensorsOf(problem))
    total += RoundUp(SpanBytes(*tensor), kMaxAlignment);
  return total;
}

}  // namespace

StatusOr<SharedTensors> SharedTensors::Create(const v1::Problem& problem, int64_t max_bytes) {
  const int64_t total = TotalBytes(problem);
  if (total > max_bytes) {
    return Error(Code::kResourceExhausted,
                 "the tensors take {} MiB, and server.max_execute_mib allows {}",
                 CeilDiv(total, 1 << 20), max_bytes >> 20);
  }
  UniqueFd fd(memfd_create("hone-tensors", MFD_CLOEXEC));
  if (!fd || ftruncate(fd.get(), total) != 0)
    return SystemError("cannot create {} bytes of shared memory", total);
  return Map(problem, std::move(fd));
}

StatusOr<SharedTensors> SharedTensors::Map(const v1::Problem& problem, UniqueFd fd) {
  const int64_t total = TotalBytes(problem);
  void* const memory = mmap(nullptr, total, PROT_READ | PROT_WRITE, MAP_SHARED, fd.get(), 0);
  if (memory == MAP_FAILED) return SystemError("cannot map {} bytes of shared memory", total);

  SharedTensors shared;
  shared.fd_ = std::move(fd);
  shared.mapping_.reset(memory, [total](void* mapped) { munmap(mapped, total); });
  char* next = static_cast<char*>(memory);
  for (const v1::Tensor* tensor : TensorsOf(problem)) {
    shared.tensors_.emplace_back(next, SpanBytes(*tensor));
    next += RoundUp(SpanBytes(*tensor), kMaxAlignment);
  }
  return shared;
}

}  // namespace hone
