#include <absl/cleanup/cleanup.h>

#include <algorithm>
#include <array>
#include <atomic>

#include "base/numbers.h"
#include "embedded/gauges.h"
#include "kernels/launch/gauges.h"
#include "kernels/launch/gpus.h"
#include "kernels/launch/kernel.h"
#include "tuning/problem/tensor.h"

namespace hone::kernels {
namespace {

constexpr unsigned kThreads = 256;
constexpr uint64_t kGateNanoseconds = 2'000'000;  // Some tens of launches from Python.
constexpr int64_t kChunkBytes = 16 << 20;

std::shared_ptr<char> AllocateLeaving(int64_t reserve_bytes, int64_t bytes) {
  CUdeviceptr address = 0;
  if (std::cmp_less(CurrentGpuMemory().value_or(GpuMemory()).free_bytes, bytes + reserve_bytes) ||
      Cuda().cuMemAlloc(&address, bytes) != CUDA_SUCCESS)
    return nullptr;
  return {std::bit_cast<char*>(address), [address](char*) { Cuda().cuMemFree(address); }};
}

class StreamGauges final : public Gauges {
 public:
  using Allocator = StreamGaugeMaker::Allocator;

  StreamGauges(CUstream stream, Allocator copies, std::shared_ptr<int> flag)
      : stream_(stream), copies_(std::move(copies)), open_(std::move(flag)) {}

  Status Load(const Module& module, const Allocator& allocate) {
    HONE_ASSIGN_OR_RETURN(gate_, module.Function("hone_gate"));
    HONE_ASSIGN_OR_RETURN(flush_, module.Function("hone_flush"));
    HONE_ASSIGN_OR_RETURN(compare_, module.Function("hone_compare"));
    HONE_ASSIGN_OR_RETURN(start_, NewEvent());
    HONE_ASSIGN_OR_RETURN(end_, NewEvent());
    HONE_ASSIGN_OR_RETURN(processors_, AttributeOfGpu(CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT));
    HONE_ASSIGN_OR_RETURN(const int l2_bytes, AttributeOfGpu(CU_DEVICE_ATTRIBUTE_L2_CACHE_SIZE));
    flush_blocks_ = CeilDiv(int64_t{2} * l2_bytes, int64_t{16} * kThreads);
    ballast_ = allocate(flush_blocks_ * 16 * kThreads);
    differences_ = allocate(sizeof(Differences));
    return OkStatus();
  }

  std::shared_ptr<char> AllocateOnGpu(int64_t bytes) override { return copies_(bytes); }

  Status Copy(void* to, const void* from, int64_t bytes) override {
    HONE_CUDA(cuMemcpyAsync, std::bit_cast<CUdeviceptr>(to), std::bit_cast<CUdeviceptr>(from),
              bytes, stream_);
    return Wait();
  }

  StatusOr<Differences> Compare(const Buffer& actual, const Buffer& expected,
                                const Closeness& closeness) override {
    const bool is_fp8 =
        IsFloat(actual.dtype) && ElementBytes(actual.dtype) == 1;  // PTX 7 has none.
    if (!actual.on_gpu || !expected.on_gpu || !differences_ || is_fp8)
      return CompareInChunks(actual, expected, closeness);
    Differences found;
    HONE_CUDA(cuMemsetD8Async, std::bit_cast<CUdeviceptr>(differences_.get()), 0, sizeof found,
              stream_);
    HONE_RETURN_IF_ERROR(Queue(compare_, processors_ * 8, kThreads, stream_, actual.data,
                               expected.data, actual.bytes, int{actual.dtype},
                               std::max(ElementBytes(actual.dtype), 1), closeness.relative,
                               closeness.absolute, differences_.get()));
    HONE_RETURN_IF_ERROR(Copy(&found, differences_.get(), sizeof found));
    return found;
  }

  StatusOr<double> TimeUs(const std::function<void()>& run, bool cold) override {
    {
      const std::atomic_ref<int> open(*open_);
      open = 0;
      const absl::Cleanup release = [&] { open = 1; };
      HONE_RETURN_IF_ERROR(Queue(gate_, 1, 1, stream_, open_.get(), kGateNanoseconds));
      if (cold && ballast_)
        HONE_RETURN_IF_ERROR(Queue(flush_, flush_blocks_, kThreads, stream_, ballast_.get()));
      HONE_CUDA(cuEventRecord, start_.get(), stream_);
      run();
      HONE_CUDA(cuEventRecord, end_.get(), stream_);
    }
    HONE_RETURN_IF_ERROR(Wait());
    float milliseconds = 0;
    HONE_CUDA(elapsed_ms, &milliseconds, start_.get(), end_.get());
    return milliseconds * 1e3;
  }

  bool can_flush() const override { return ballast_ != nullptr; }

  Status Wait() override {
    HONE_CUDA(cuStreamSynchronize, stream_);
    return OkStatus();
  }

 private:
  StatusOr<Differences> CompareInChunks(const Buffer& actual, const Buffer& expected,
                                        const Closeness& closeness) {
    Differences all;
    for (int64_t offset = 0; offset < actual.bytes; offset += kChunkBytes) {
      std::array chunks = {actual, expected};
      for (size_t i = 0; i < chunks.size(); ++i) {
        chunks[i].data = static_cast<char*>(chunks[i].data) + offset;
        chunks[i].bytes = std::min(kChunkBytes, actual.bytes - offset);
        if (!chunks[i].on_gpu) continue;
        staging_[i].resize(kChunkBytes);
        HONE_RETURN_IF_ERROR(Copy(staging_[i].data(), chunks[i].data, chunks[i].bytes));
        chunks[i].data = staging_[i].data();
      }
      const Differences found = CompareOnHost(chunks[0], chunks[1], closeness);
      all = {all.faults + found.faults, std::max(all.worst, found.worst),
             all.magnitudes + found.magnitudes};
    }
    return all;
  }

  const RelaxedCapture relaxed_;  // Another thread may be capturing.
  CUstream stream_;
  const Allocator copies_;
  const std::shared_ptr<int> open_;
  int processors_ = 0;
  int64_t flush_blocks_ = 0;
  CUfunction gate_ = nullptr;
  CUfunction flush_ = nullptr;
  CUfunction compare_ = nullptr;
  CudaEvent start_;
  CudaEvent end_;
  std::shared_ptr<char> ballast_;
  std::shared_ptr<char> differences_;
  std::array<std::vector<char>, 2> staging_;
};

}  // namespace

struct StreamGaugeMaker::Stock {
  std::shared_ptr<Module> module;
  std::vector<std::shared_ptr<int>> flags;  // Those that nobody else holds are free.
};

// Copies can go to the host, and the rest cannot, so that may take some of the reserve.
StatusOr<std::unique_ptr<Gauges>> StreamGaugeMaker::Make(Stream stream, int64_t reserve_bytes) {
  return Make(stream, std::bind_front(AllocateLeaving, reserve_bytes / 4),
              std::bind_front(AllocateLeaving, reserve_bytes));
}

StatusOr<std::unique_ptr<Gauges>> StreamGaugeMaker::Make(Stream stream, const Allocator& allocate) {
  return Make(stream, allocate, allocate);
}

StatusOr<std::unique_ptr<Gauges>> StreamGaugeMaker::Make(Stream stream, const Allocator& allocate,
                                                         Allocator copies) {
  HONE_ASSIGN_OR_RETURN(const uint64_t context, CurrentContextId());
  const RelaxedCapture relaxed;
  std::unique_lock lock(mutex_);
  std::shared_ptr<Stock>& stock = stocks_[context];
  if (!stock) {
    HONE_ASSIGN_OR_RETURN(std::shared_ptr<Module> module,
                          Module::Load(embedded::Sources().at("kernels/launch/gauges.ptx")));
    stock = std::make_shared<Stock>(Stock{std::move(module), {}});
  }
  auto flag = std::ranges::find(stock->flags, 1, &std::shared_ptr<int>::use_count);
  if (flag == stock->flags.end()) {
    HONE_ASSIGN_OR_RETURN(HostFlag fresh, NewFlag());
    flag = stock->flags.emplace(flag, std::move(fresh));
  }
  auto gauges =
      std::make_unique<StreamGauges>(static_cast<CUstream>(stream), std::move(copies), *flag);
  lock.unlock();
  HONE_RETURN_IF_ERROR(gauges->Load(*stock->module, allocate));
  return gauges;
}

}  // namespace hone::kernels
