// The CUDA driver, loaded at run time so that one binary serves machines with and without it.
#pragma once

#include <cuda.h>

#include <memory>
#include <type_traits>

#include "base/shared_library.h"
#include "tuning/problem/cuda_version.h"

// clang-format off
#define HONE_DRIVER_FUNCTIONS(X)                                                                   \
  X(cuCtxGetCurrent) X(cuCtxGetId) X(cuCtxPopCurrent) X(cuCtxPushCurrent) X(cuCtxSetCurrent)       \
  X(cuDeviceGet) X(cuDeviceGetAttribute) X(cuDeviceGetCount) X(cuDeviceGetName)                    \
  X(cuDevicePrimaryCtxRetain) X(cuDeviceTotalMem)                                                  \
  X(cuEventCreate) X(cuEventDestroy) X(cuEventRecord) X(cuFuncSetAttribute) X(cuGetErrorName)      \
  X(cuGetErrorString) X(cuInit) X(cuLaunchKernelEx) X(cuMemAlloc) X(cuMemFree) X(cuMemFreeHost)    \
  X(cuMemHostAlloc) X(cuMemcpyAsync) X(cuMemsetD8Async) X(cuModuleGetFunction)                     \
  X(cuModuleLoadData) X(cuModuleUnload) X(cuStreamCreate) X(cuStreamDestroy)                       \
  X(cuStreamIsCapturing) X(cuStreamSynchronize) X(cuTensorMapEncodeTiled)                          \
  X(cuThreadExchangeStreamCaptureMode) X(cuMemGetInfo) X(cuFuncGetAttribute)                   \
  X(cuFuncGetParamInfo) X(cuMemsetD32Async) X(cuModuleGetGlobal) X(cuTensorMapEncodeIm2col)       \
  X(cuMemAllocManaged) X(cuMemCreate) X(cuMemRelease) X(cuMemAddressReserve) X(cuMemAddressFree)   \
  X(cuMemMap) X(cuMemUnmap) X(cuMemSetAccess) X(cuMemGetAllocationGranularity)                     \
  X(cuMemRetainAllocationHandle) X(cuMemGetAllocationPropertiesFromHandle)                         \
  X(cuPointerGetAttribute) X(cuIpcGetMemHandle) X(cuIpcOpenMemHandle) X(cuIpcCloseMemHandle)
// clang-format on

namespace hone::kernels {

struct Driver {
  HONE_DRIVER_FUNCTIONS(HONE_DECLARE_FUNCTION)
  // CUDA 13's headers map these to versions that CUDA 12's drivers lack.
  CUresult (*context_device)(CUdevice*) = nullptr;
  CUresult (*elapsed_ms)(float*, CUevent, CUevent) = nullptr;
  // CUDA 12's headers map this to a version that gives all of a card's MIG instances one UUID.
  CUresult (*uuid)(CUuuid*, CUdevice) = nullptr;
  CudaVersion version;
};

// Loads and initialises the driver, once. It creates no context. Thread-safe.
Status LoadDriver();

// The driver, which LoadDriver must have loaded.
const Driver& Cuda();

// kResourceExhausted for lack of memory, and kInternal for any other error.
Status CudaStatus(CUresult result, const char* call);

// Owns a handle that the driver function `kRelease` gives back.
template <auto kRelease>
struct CudaRelease {
  template <typename Handle>
  void operator()(Handle handle) const {
    (Cuda().*kRelease)(handle);
  }
};
template <typename Handle, auto kRelease>
using CudaHandle = std::unique_ptr<std::remove_pointer_t<Handle>, CudaRelease<kRelease>>;

using CudaEvent = CudaHandle<CUevent, &Driver::cuEventDestroy>;
StatusOr<CudaEvent> NewEvent();

// Host memory that a kernel can watch.
using HostFlag = CudaHandle<int*, &Driver::cuMemFreeHost>;
StatusOr<HostFlag> NewFlag();

// Of the GPU of the calling thread's context.
StatusOr<int> AttributeOfGpu(CUdevice_attribute attribute);

// While it lives, this thread may load and free things without ending a stream capture.
class RelaxedCapture {
 public:
  RelaxedCapture() { Cuda().cuThreadExchangeStreamCaptureMode(&mode_); }
  ~RelaxedCapture() { Cuda().cuThreadExchangeStreamCaptureMode(&mode_); }
  RelaxedCapture(const RelaxedCapture&) = delete;
  RelaxedCapture& operator=(const RelaxedCapture&) = delete;

 private:
  CUstreamCaptureMode mode_ = CU_STREAM_CAPTURE_MODE_RELAXED;
};

}  // namespace hone::kernels

// Calls a driver function, and returns from the caller if it fails.
#define HONE_CUDA(function, ...) \
  HONE_RETURN_IF_ERROR(          \
      ::hone::kernels::CudaStatus(::hone::kernels::Cuda().function(__VA_ARGS__), #function))
