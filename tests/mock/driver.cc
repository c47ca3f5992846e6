// A CUDA driver that runs no kernel, so every candidate passes. It shows GPUs and refuses code as
// NVIDIA's does. A GPU's memory is the host's.
#include <cuda.h>

#include <algorithm>
#include <cstring>
#include <string_view>

#include "tests/mock/machine.h"

#undef cuCtxGetDevice
#undef cuEventElapsedTime

namespace {

using hone::mock::Gpu;

// As before driver 570: if a process sees an instance, it sees nothing else.
std::vector<Gpu> FindVisible() {
  std::vector<Gpu> all;
  for (const Gpu& card : hone::mock::TheMachine().cards) {
    if (card.instances.empty()) all.push_back(card);
    all.insert(all.end(), card.instances.begin(), card.instances.end());
  }
  if (const char* const variable = std::getenv("CUDA_VISIBLE_DEVICES")) {
    const std::string chosen = ',' + std::string(variable) + ',';
    int ordinal = 0;
    std::erase_if(all, [&](const Gpu& gpu) {
      return chosen.find(',' + std::to_string(ordinal++) + ',') == std::string::npos &&
             chosen.find(gpu.Id()) == std::string::npos;
    });
  }
  const auto instance = std::ranges::find(all, true, &Gpu::is_instance);
  return instance == all.end() ? all : std::vector{*instance};
}

const std::vector<Gpu>& Visible() {
  static const std::vector<Gpu> kVisible = FindVisible();
  return kVisible;
}

thread_local intptr_t context = 0;  // Its GPU's ordinal plus one. NOLINT: a driver has one.

template <typename T, typename Value>
CUresult Give(T* place, Value value) {
  *place = (T)value;  // NOLINT: handles are numbers here.
  return CUDA_SUCCESS;
}

bool CanLoad(const char* image) {
  const Gpu& gpu = Visible().at(context - 1);
  if (const char* const target = std::strstr(image, ".target sm_"))
    return std::stoi(target + std::strlen(".target sm_")) <= gpu.compute_capability;
  constexpr int kAbiAt = 8;  // In an ELF file's header. CUDA 13 raised it to 8.
  return image[kAbiAt] < 8 || gpu.compute_capability >= 100 ||
         hone::mock::TheMachine().driver >= 13000;
}

}  // namespace

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name, performance-no-int-to-ptr)
extern "C" {

CUresult cuInit(unsigned) { return Visible().empty() ? CUDA_ERROR_NO_DEVICE : CUDA_SUCCESS; }
CUresult cuDriverGetVersion(int* version) { return Give(version, hone::mock::TheMachine().driver); }
CUresult cuGetErrorName(CUresult, const char** name) { return Give(name, "MOCK"); }
CUresult cuGetErrorString(CUresult, const char** text) { return Give(text, "the mock refuses"); }

CUresult cuGetExportTable(const void**, const CUuuid*) {
  return CUDA_ERROR_NOT_SUPPORTED;
}  // NVRTC asks.

CUresult cuDeviceGetCount(int* count) { return Give(count, Visible().size()); }
CUresult cuDeviceGet(CUdevice* device, int ordinal) { return Give(device, ordinal); }
CUresult cuDeviceTotalMem(size_t* bytes, CUdevice) { return Give(bytes, size_t{16} << 30); }
CUresult cuMemGetInfo(size_t* free, size_t* total) { return Give(free, *total = size_t{16} << 30); }

CUresult cuDeviceGetName(char* name, int room, CUdevice device) {
  const Gpu& gpu = Visible().at(device);
  std::snprintf(name, room, "Mock %d%s", gpu.compute_capability, gpu.is_instance ? " MIG 1g" : "");
  return CUDA_SUCCESS;
}

CUresult cuDeviceGetUuid_v2(CUuuid* uuid, CUdevice device) {
  std::memset(uuid, std::stoi(std::string(2, Visible().at(device).digit), nullptr, 16),
              sizeof *uuid);
  return CUDA_SUCCESS;
}

CUresult cuDeviceGetAttribute(int* value, CUdevice_attribute attribute, CUdevice device) {
  const int compute_capability = Visible().at(device).compute_capability;
  switch (attribute) {
    case CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR: return Give(value, compute_capability / 10);
    case CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR: return Give(value, compute_capability % 10);
    case CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT: return Give(value, 16);
    case CU_DEVICE_ATTRIBUTE_L2_CACHE_SIZE: return Give(value, 1 << 16);
    case CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN: return Give(value, 227 << 10);
    default: return Give(value, 0);
  }
}

CUresult cuDevicePrimaryCtxRetain(CUcontext* made, CUdevice device) {
  return Give(made, intptr_t{device} + 1);
}
CUresult cuCtxSetCurrent(CUcontext chosen) { return Give(&context, chosen); }
CUresult cuCtxGetCurrent(CUcontext* current) { return Give(current, context); }
CUresult cuCtxGetDevice(CUdevice* device) { return Give(device, context - 1); }
CUresult cuCtxGetId(CUcontext, unsigned long long* id) {
  return context == 0 ? CUDA_ERROR_INVALID_CONTEXT : Give(id, context);
}

CUresult cuMemAlloc(CUdeviceptr* address, size_t bytes) {
  return Give(address, std::aligned_alloc(256, (bytes + 255) / 256 * 256));
}
CUresult cuMemFree(CUdeviceptr address) {
  std::free(reinterpret_cast<void*>(address));
  return CUDA_SUCCESS;
}
CUresult cuMemHostAlloc(void** address, size_t bytes, unsigned) {
  return Give(address, std::calloc(1, bytes));
}
CUresult cuMemFreeHost(void* address) { return cuMemFree(reinterpret_cast<CUdeviceptr>(address)); }
CUresult cuMemcpyAsync(CUdeviceptr to, CUdeviceptr from, size_t bytes, CUstream) {
  std::memmove(reinterpret_cast<void*>(to), reinterpret_cast<void*>(from), bytes);
  return CUDA_SUCCESS;
}
CUresult cuMemsetD8Async(CUdeviceptr to, unsigned char value, size_t bytes, CUstream) {
  std::memset(reinterpret_cast<void*>(to), value, bytes);
  return CUDA_SUCCESS;
}

CUresult cuModuleLoadData(CUmodule* module, const void* image) {
  return CanLoad(static_cast<const char*>(image)) ? Give(module, context)
                                                  : CUDA_ERROR_INVALID_IMAGE;
}
CUresult cuFuncGetAttribute(int* value, CUfunction_attribute attribute, CUfunction) {
  return Give(value, attribute == CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK ? 1024 : 0);
}
CUresult cuFuncGetParamInfo(CUfunction, size_t, size_t*, size_t*) {
  return CUDA_ERROR_INVALID_VALUE;
}
CUresult cuEventElapsedTime(float* milliseconds, CUevent, CUevent) {
  return Give(milliseconds, 0.01);
}

}  // extern "C"
// NOLINTEND(readability-inconsistent-declaration-parameter-name, performance-no-int-to-ptr)
