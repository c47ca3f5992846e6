// Takes the place of the CUDA files in a build without the toolkit.
#include "kernels/launch/gauges.h"
#include "kernels/launch/gpus.h"
#include "kernels/launch/step.h"
#include "kernels/launch/stopwatch.h"

namespace hone::kernels {
namespace {

Status NoCuda() {
  return absl::FailedPreconditionError(
      "this build is CPU-only; install the CUDA Toolkit and build again");
}

class RefusingLoader final : public GpuLoader {
 public:
  void Wake() override {}
  StatusOr<LoadedStep> Load(const v1::Plan&, const v1::Step&, const FetchImage&) override {
    return NoCuda();
  }
};

}  // namespace

std::unique_ptr<GpuLoader> GpuLoader::Create(size_t) { return std::make_unique<RefusingLoader>(); }
StatusOr<std::vector<v1::Device>> ListGpus() { return NoCuda(); }
std::optional<uint64_t> FindContextId() { return std::nullopt; }
StatusOr<uint64_t> CurrentContextId() { return NoCuda(); }
StatusOr<std::string> CurrentGpu() { return NoCuda(); }
Context CurrentContext() { return nullptr; }
Status UseContext(Context) { return UseGpu(""); }
Status UseGpu(const std::string&) { return NoCuda(); }
StatusOr<Context> EnterGpu(int) { return NoCuda(); }
StatusOr<GpuMemory> CurrentGpuMemory() { return NoCuda(); }
bool IsDriverLoaded() { return false; }
std::optional<std::span<const std::byte>> GpuAllocationAt(const void*) { return std::nullopt; }
bool IsCapturing(Stream) { return false; }
Status Synchronise(Stream) { return NoCuda(); }
Status CopyFromGpu(void*, const void*, int64_t, Stream) { return NoCuda(); }
StatusOr<std::unique_ptr<Stopwatch>> Stopwatch::New() { return NoCuda(); }
// NOLINTBEGIN: they have the signatures of the real ones.
StatusOr<std::unique_ptr<Gauges>> StreamGaugeMaker::Make(Stream, int64_t) { return NoCuda(); }
StatusOr<std::unique_ptr<Gauges>> StreamGaugeMaker::Make(Stream, const Allocator&) {
  return NoCuda();
}
// NOLINTEND
std::map<std::string, StatusOr<VendorCopy>> FindVendorLibraries() { return {}; }
v1::Libraries VendorLibraries() { return {}; }
v1::Libraries LikelyLibraries() { return {}; }

}  // namespace hone::kernels
