#include "kernels/launch/driver.h"

#include "kernels/launch/gpus.h"

namespace hone::kernels {
namespace {

std::string Describe(const Driver& driver, CUresult result) {
  const char* name = "an unknown error";
  const char* meaning = "no description";
  if (driver.cuGetErrorName(result, &name) != CUDA_SUCCESS ||
      driver.cuGetErrorString(result, &meaning) != CUDA_SUCCESS) {
    return fmt::format("CUDA error {}", static_cast<int>(result));
  }
  return fmt::format("{} ({})", meaning, name);
}

StatusOr<Driver> Load() {
  HONE_ASSIGN_OR_RETURN(const SharedLibrary library, SharedLibrary::Open({kDriverFile}));
  Driver table;
  decltype(&cuDriverGetVersion) get_version = nullptr;
  HONE_RETURN_IF_ERROR(library.Bind("cuDriverGetVersion", get_version));
  if (int code = 0; get_version(&code) == CUDA_SUCCESS) table.version = CudaVersion::OfCode(code);
  // The toolkit's stub has no version, and cuInit says what it is.
  if (table.version != CudaVersion() && table.version < kOldestDriver)
    return Error(Code::kFailedPrecondition, "the driver is for CUDA {}, and Hone needs {} or later",
                 table.version.Text(), kOldestDriver.Text());
  HONE_RETURN_IF_ERROR(library.Bind("cuDeviceGetUuid_v2", table.uuid));
  HONE_DRIVER_FUNCTIONS(HONE_BIND_FUNCTION)
  HONE_RETURN_IF_ERROR(library.Bind("cuCtxGetDevice", table.context_device));
  HONE_RETURN_IF_ERROR(library.Bind("cuEventElapsedTime", table.elapsed_ms));
  if (const CUresult result = table.cuInit(0); result != CUDA_SUCCESS) {
    return Error(Code::kFailedPrecondition, "cuInit: {}", Describe(table, result));
  }
  return table;
}

const StatusOr<Driver>& Loaded() {
  static const auto* const kDriver = new StatusOr<Driver>(Load());  // Outlives static handles.
  return *kDriver;
}

}  // namespace

Status LoadDriver() { return Loaded().status(); }

const Driver& Cuda() { return *Loaded(); }

Status CudaStatus(CUresult result, const char* call) {
  if (result == CUDA_SUCCESS) return OkStatus();
  return Error(result == CUDA_ERROR_OUT_OF_MEMORY ? Code::kResourceExhausted : Code::kInternal,
               "{}: {}", call, Describe(Cuda(), result));
}

StatusOr<CudaEvent> NewEvent() {
  CUevent event = nullptr;
  HONE_CUDA(cuEventCreate, &event, CU_EVENT_DEFAULT);
  return CudaEvent(event);
}

StatusOr<HostFlag> NewFlag() {
  void* flag = nullptr;
  HONE_CUDA(cuMemHostAlloc, &flag, sizeof(int), CU_MEMHOSTALLOC_DEVICEMAP);
  return HostFlag(static_cast<int*>(flag));
}

StatusOr<int> AttributeOfGpu(CUdevice_attribute attribute) {
  CUdevice device = 0;
  int value = 0;
  HONE_CUDA(context_device, &device);
  HONE_CUDA(cuDeviceGetAttribute, &value, attribute, device);
  return value;
}

}  // namespace hone::kernels
