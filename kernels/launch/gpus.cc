#include "kernels/launch/gpus.h"

#include <array>

#include "base/shared_library.h"
#include "kernels/launch/cublaslt.h"
#include "kernels/launch/cudnn.h"
#include "kernels/launch/driver.h"

namespace hone::kernels {
namespace {

StatusOr<std::string> ModelOf(CUdevice device) {
  std::array<char, 256> name{};
  HONE_CUDA(cuDeviceGetName, name.data(), name.size(), device);
  return name.data();
}

// As nvidia-smi writes it. An instance has a name such as "NVIDIA H100 80GB HBM3 MIG 1g.10gb".
StatusOr<std::string> UuidOf(CUdevice device) {
  CUuuid uuid;
  HONE_CUDA(uuid, &uuid, device);
  HONE_ASSIGN_OR_RETURN(const std::string model, ModelOf(device));
  std::string text = model.find(" MIG ") == std::string::npos ? "GPU" : "MIG";
  for (int i = 0; i < 16; ++i) {
    if (i == 0 || i == 4 || i == 6 || i == 8 || i == 10) text += '-';
    text += fmt::format("{:02x}", static_cast<unsigned char>(uuid.bytes[i]));
  }
  return text;
}

StatusOr<v1::Device> DescribeGpu(int ordinal) {
  CUdevice device = 0;
  size_t memory = 0;
  int processors = 0;
  int major = 0;
  int minor = 0;
  HONE_CUDA(cuDeviceGet, &device, ordinal);
  HONE_CUDA(cuDeviceTotalMem, &memory, device);
  HONE_CUDA(cuDeviceGetAttribute, &processors, CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT, device);
  HONE_CUDA(cuDeviceGetAttribute, &major, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, device);
  HONE_CUDA(cuDeviceGetAttribute, &minor, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR, device);

  int mps = 0;
  Cuda().cuDeviceGetAttribute(&mps, CU_DEVICE_ATTRIBUTE_MPS_ENABLED, device);

  v1::Device gpu;
  gpu.set_mps(mps != 0);
  HONE_ASSIGN_OR_RETURN(*gpu.mutable_id(), UuidOf(device));
  gpu.set_memory_bytes(static_cast<int64_t>(memory));
  v1::Environment& environment = *gpu.mutable_environment();
  environment.set_kind(v1::DEVICE_KIND_GPU);
  HONE_ASSIGN_OR_RETURN(*environment.mutable_model(), ModelOf(device));
  environment.set_processors(processors);
  environment.set_compute_capability(major * 10 + minor);
  (*environment.mutable_versions())["driver"] = Cuda().version.Text();
  return gpu;
}

}  // namespace

StatusOr<std::vector<v1::Device>> ListGpus() {
  HONE_RETURN_IF_ERROR(LoadDriver());
  int count = 0;
  HONE_CUDA(cuDeviceGetCount, &count);
  std::vector<v1::Device> gpus(count);
  for (int ordinal = 0; ordinal < count; ++ordinal) {
    HONE_ASSIGN_OR_RETURN(gpus[ordinal], DescribeGpu(ordinal));
  }
  return gpus;
}

std::optional<uint64_t> FindContextId() {
  static const auto kGetId = LoadDriver().ok() ? Cuda().cuCtxGetId : nullptr;
  unsigned long long id = 0;
  if (kGetId == nullptr || kGetId(nullptr, &id) != CUDA_SUCCESS) return std::nullopt;
  return id;
}

StatusOr<uint64_t> CurrentContextId() {
  if (const std::optional<uint64_t> id = FindContextId()) return *id;
  HONE_RETURN_IF_ERROR(LoadDriver());
  return absl::FailedPreconditionError(
      "this thread has no CUDA context; call cudaSetDevice or cuCtxSetCurrent first");
}

StatusOr<std::string> CurrentGpu() {
  HONE_RETURN_IF_ERROR(CurrentContextId().status());
  CUdevice device = 0;
  HONE_CUDA(context_device, &device);
  return UuidOf(device);
}

Context CurrentContext() {
  CUcontext context = nullptr;
  if (LoadDriver().ok()) Cuda().cuCtxGetCurrent(&context);
  return context;
}

Status UseContext(Context context) {
  HONE_RETURN_IF_ERROR(LoadDriver());
  HONE_CUDA(cuCtxSetCurrent, static_cast<CUcontext>(context));
  return OkStatus();
}

Status UseGpu(const std::string& uuid) {
  HONE_ASSIGN_OR_RETURN(const std::vector<v1::Device> gpus, ListGpus());
  for (size_t ordinal = 0; ordinal < gpus.size(); ++ordinal) {
    if (gpus[ordinal].id() == uuid) return EnterGpu(static_cast<int>(ordinal)).status();
  }
  return Error(Code::kFailedPrecondition, "this process does not see the GPU {}", uuid);
}

StatusOr<Context> EnterGpu(int ordinal) {
  HONE_RETURN_IF_ERROR(LoadDriver());
  CUdevice wanted = 0;
  CUdevice current = 0;
  HONE_CUDA(cuDeviceGet, &wanted, ordinal);
  const Context before = CurrentContext();  // NOLINT: the pointer is what is constant.
  if (before != nullptr && Cuda().context_device(&current) == CUDA_SUCCESS && current == wanted)
    return nullptr;
  CUcontext context = nullptr;
  HONE_CUDA(cuDevicePrimaryCtxRetain, &context, wanted);
  HONE_CUDA(cuCtxSetCurrent, context);
  return before;
}

StatusOr<GpuMemory> CurrentGpuMemory() {
  HONE_RETURN_IF_ERROR(LoadDriver());
  const RelaxedCapture relaxed;
  GpuMemory memory;
  HONE_CUDA(cuMemGetInfo, &memory.free_bytes, &memory.total_bytes);
  return memory;
}

bool IsDriverLoaded() { return SharedLibrary::FolderOf(kDriverFile) && LoadDriver().ok(); }

std::optional<std::span<const std::byte>> GpuAllocationAt(const void* address) {
  const auto ask = [&](CUpointer_attribute attribute, void* answer) {
    return Cuda().cuPointerGetAttribute(answer, attribute, std::bit_cast<CUdeviceptr>(address)) ==
           CUDA_SUCCESS;
  };
  unsigned type = 0;
  const std::byte* start = nullptr;
  size_t size = 0;
  if (IsDriverLoaded() && ask(CU_POINTER_ATTRIBUTE_MEMORY_TYPE, &type) &&
      ask(CU_POINTER_ATTRIBUTE_RANGE_START_ADDR, static_cast<void*>(&start)) &&
      ask(CU_POINTER_ATTRIBUTE_RANGE_SIZE, &size))
    return std::span(start, size);
  return std::nullopt;
}

// Asking about the legacy stream while another is captured is an error, and so would using it be.
bool IsCapturing(Stream stream) {
  CUstreamCaptureStatus capture = CU_STREAM_CAPTURE_STATUS_NONE;
  return LoadDriver().ok() &&
         (Cuda().cuStreamIsCapturing(static_cast<CUstream>(stream), &capture) ==
              CUDA_ERROR_STREAM_CAPTURE_IMPLICIT ||
          capture != CU_STREAM_CAPTURE_STATUS_NONE);
}

Status Synchronise(Stream stream) {
  HONE_RETURN_IF_ERROR(LoadDriver());
  HONE_CUDA(cuStreamSynchronize, static_cast<CUstream>(stream));
  return OkStatus();
}

Status CopyFromGpu(void* to, const void* from, int64_t bytes, Stream stream) {
  HONE_RETURN_IF_ERROR(LoadDriver());
  HONE_CUDA(cuMemcpyAsync, std::bit_cast<CUdeviceptr>(to), std::bit_cast<CUdeviceptr>(from), bytes,
            static_cast<CUstream>(stream));
  return Synchronise(stream);
}

std::map<std::string, StatusOr<VendorCopy>> FindVendorLibraries() {
  return {{"cublaslt", FindCublasLt()}, {"cudnn", FindCudnn()}};
}

v1::Libraries VendorLibraries() {
  v1::Libraries libraries;
  for (const auto& [name, copy] : FindVendorLibraries()) {
    if (copy.ok()) (*libraries.mutable_versions())[name] = copy->version;
  }
  return libraries;
}

v1::Libraries LikelyLibraries() {
  if (SharedLibrary::FolderOf(kCudnnFile)) return VendorLibraries();
  v1::Libraries libraries;
  (*libraries.mutable_versions())["cudnn"] = "";
  if (const StatusOr<VendorCopy> copy = FindCublasLt(); copy.ok())
    (*libraries.mutable_versions())["cublaslt"] = copy->version;
  return libraries;
}

}  // namespace hone::kernels
