// What this process sees of CUDA. Thread-safe, and free of CUDA's headers.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "base/status.h"
#include "hone/v1/messages.pb.h"
#include "kernels/launch/step.h"
#include "kernels/launch/vendor.h"

namespace hone::kernels {

// The visible GPUs by ordinal, with the driver's version. It creates no context.
StatusOr<std::vector<v1::Device>> ListGpus();

// The calling thread's CUDA context: an id that is never reused, and its GPU's UUID.
StatusOr<uint64_t> CurrentContextId();
std::optional<uint64_t> FindContextId();  // The same, for hot paths.
StatusOr<std::string> CurrentGpu();

// A CUcontext, for handing this thread's to another.
using Context = void*;
Context CurrentContext();
Status UseContext(Context context);

// Makes a GPU's primary context current, unless this thread has one there. It lasts for the
// process's life.
Status UseGpu(const std::string& uuid);

// Makes sure that this thread's context is one of the GPU with this ordinal. Returns the context to
// go back to afterwards, or null if there is no need.
StatusOr<Context> EnterGpu(int ordinal);

// The same for as long as it lives. A negative ordinal leaves the context as it is.
class GpuScope {
 public:
  explicit GpuScope(int ordinal) : before_(ordinal < 0 ? nullptr : EnterGpu(ordinal)) {}
  ~GpuScope() {
    if (before_.ok() && *before_ != nullptr) UseContext(*before_).IgnoreError();
  }
  GpuScope(const GpuScope&) = delete;
  GpuScope& operator=(const GpuScope&) = delete;

  const Status& status() const { return before_.status(); }

 private:
  const StatusOr<Context> before_;
};

// That of the GPU of the calling thread's context.
struct GpuMemory {
  size_t free_bytes = 0;
  size_t total_bytes = 0;
};
StatusOr<GpuMemory> CurrentGpuMemory();

// Whether the process has loaded the driver. Asking does not load it.
bool IsDriverLoaded();

// What CUDA has allocated there, on a GPU or on the host. It loads no driver either.
std::optional<std::span<const std::byte>> GpuAllocationAt(const void* address);

bool IsCapturing(Stream stream);

// Waits for the stream's work, and reports its faults.
Status Synchronise(Stream stream);

// After the stream's work so far. It has finished when it returns.
Status CopyFromGpu(void* to, const void* from, int64_t bytes, Stream stream);

inline constexpr const char* kDriverFile = "libcuda.so.1";
inline constexpr const char* kCudnnFile = "libcudnn.so.9";

// The vendor libraries that plans would call in this process, by name, or why there is no copy that
// any of its GPUs can run. Asking loads them.
std::map<std::string, StatusOr<VendorCopy>> FindVendorLibraries();

// The versions of those that there are.
v1::Libraries VendorLibraries();

// The same, but cuDNN's version is left empty unless it is loaded already: a framework that is
// imported later would get this copy in place of its own.
v1::Libraries LikelyLibraries();

}  // namespace hone::kernels
