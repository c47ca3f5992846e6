#include "kernels/launch/stopwatch.h"

#include "kernels/launch/driver.h"
#include "kernels/launch/gpus.h"

namespace hone::kernels {
namespace {

class EventStopwatch final : public Stopwatch {
 public:
  EventStopwatch(CudaEvent start, CudaEvent end) : start_(std::move(start)), end_(std::move(end)) {}

  // The context may have been destroyed, and its events with it.
  ~EventStopwatch() override {
    if (Cuda().cuCtxPushCurrent(context_) == CUDA_SUCCESS) {
      const RelaxedCapture relaxed;
      if (FindContextId() == context_id_) {
        start_.reset();
        end_.reset();
      }
      Cuda().cuCtxPopCurrent(&context_);
    }
    std::ignore = start_.release();  // NOLINT: there is nothing left to give back.
    std::ignore = end_.release();    // NOLINT
  }

  bool Start(Stream stream) override {
    return !running_ && !IsCapturing(stream) && Record(start_, stream);
  }

  void Stop(Stream stream) override { running_ = Record(end_, stream); }

  std::optional<double> Take() override {
    if (!running_) return std::nullopt;
    const RelaxedCapture relaxed;
    float milliseconds = 0;
    const CUresult result = Cuda().elapsed_ms(&milliseconds, start_.get(), end_.get());
    running_ = result == CUDA_ERROR_NOT_READY;
    return result == CUDA_SUCCESS ? std::optional(milliseconds * 1e3) : std::nullopt;
  }

 private:
  static bool Record(const CudaEvent& event, Stream stream) {
    return Cuda().cuEventRecord(event.get(), static_cast<CUstream>(stream)) == CUDA_SUCCESS;
  }

  CUcontext context_ = static_cast<CUcontext>(CurrentContext());
  const std::optional<uint64_t> context_id_ = FindContextId();
  CudaEvent start_;
  CudaEvent end_;
  bool running_ = false;
};

}  // namespace

StatusOr<std::unique_ptr<Stopwatch>> Stopwatch::New() {
  HONE_RETURN_IF_ERROR(CurrentContextId().status());
  const RelaxedCapture relaxed;
  HONE_ASSIGN_OR_RETURN(CudaEvent start, NewEvent());
  HONE_ASSIGN_OR_RETURN(CudaEvent end, NewEvent());
  return std::make_unique<EventStopwatch>(std::move(start), std::move(end));
}

}  // namespace hone::kernels
