#include "server/worker/shared_tensors.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/random.h>

#include <filesystem>

#include "base/numbers.h"
#include "tuning/problem/tensor.h"

namespace hone::server {

StatusOr<SharedBlock::Ptr> SharedBlock::Create(int64_t bytes) {
  uint64_t mark = 0;  // So that a caller knows it from another process's.
  if (getrandom(&mark, sizeof mark, 0) < 0) return SystemError("cannot name shared memory");
  UniqueFd fd(memfd_create(fmt::format("hone-tensors-{:016x}", mark).c_str(),
                           MFD_CLOEXEC | MFD_ALLOW_SEALING));
  if (!fd || ftruncate(fd.get(), bytes) != 0 ||
      fcntl(fd.get(), F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_SEAL) != 0)
    return SystemError("cannot create {} bytes of shared memory", bytes);
  return Map(std::move(fd), bytes);
}

StatusOr<SharedBlock::Ptr> SharedBlock::Map(UniqueFd fd, int64_t bytes) {
  void* const memory = mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_SHARED, fd.get(), 0);
  if (memory == MAP_FAILED) return SystemError("cannot map {} bytes of shared memory", bytes);
  return Ptr(new SharedBlock(std::move(fd), std::span(static_cast<char*>(memory), bytes)));
}

SharedBlock::~SharedBlock() { munmap(bytes_.data(), bytes_.size()); }

int64_t SharedTensors::BytesOf(const v1::Problem& problem) {
  int64_t total = 1;  // An empty mapping is an error.
  for (const v1::Tensor* tensor : TensorsOf(problem))
    total += RoundUp(SpanBytes(*tensor), kMaxAlignment);
  return total;
}

StatusOr<SharedTensors> SharedTensors::Create(const v1::Problem& problem, int64_t max_bytes) {
  const int64_t total = BytesOf(problem);
  if (total > max_bytes) {
    return Error(Code::kResourceExhausted,
                 "the tensors take {} MiB, and server.max_execute_mib allows {}",
                 CeilDiv(total, 1 << 20), max_bytes >> 20);
  }
  HONE_ASSIGN_OR_RETURN(SharedBlock::Ptr block, SharedBlock::Create(total));
  return SharedTensors(problem, std::move(block));
}

StatusOr<SharedTensors> SharedTensors::Map(const v1::Problem& problem, UniqueFd fd) {
  HONE_ASSIGN_OR_RETURN(SharedBlock::Ptr block, SharedBlock::Map(std::move(fd), BytesOf(problem)));
  return SharedTensors(problem, std::move(block));
}

SharedTensors::SharedTensors(const v1::Problem& problem, SharedBlock::Ptr block,
                             std::optional<int> number)
    : block_(std::move(block)), number_(number) {
  char* next = block_->data();
  for (const v1::Tensor* tensor : TensorsOf(problem)) {
    tensors_.emplace_back(next, SpanBytes(*tensor));
    next += RoundUp(SpanBytes(*tensor), kMaxAlignment);
  }
}

v1::SharedMemory SharedTensors::Address() const {
  v1::SharedMemory address;
  address.set_path(fmt::format("/proc/{}/fd/{}", getpid(), fd()));
  std::error_code ignored;
  address.set_target(std::filesystem::read_symlink(address.path(), ignored));
  for (const std::span<char> tensor : tensors_) address.add_offsets(tensor.data() - block_->data());
  return address;
}

}  // namespace hone::server
