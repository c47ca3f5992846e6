#include "kernels/launch/module.h"

#include "tuning/family/plan.h"

namespace hone::kernels {

StatusOr<std::shared_ptr<Module>> Module::Load(const std::string& image) {
  CUcontext context = nullptr;
  CUmodule module = nullptr;
  HONE_CUDA(cuCtxGetCurrent, &context);
  HONE_CUDA(cuModuleLoadData, &module, image.data());
  return std::make_shared<Module>(context, module, SymbolsOf(image));
}

Module::~Module() {
  // The last owner may be a thread with another context, or none.
  if (Cuda().cuCtxPushCurrent(context_) != CUDA_SUCCESS) return;
  const RelaxedCapture relaxed;
  Cuda().cuModuleUnload(module_);
  Cuda().cuCtxPopCurrent(&context_);
}

StatusOr<CUfunction> Module::Function(const std::string& name) const {
  CUfunction function = nullptr;
  HONE_CUDA(cuModuleGetFunction, &function, module_, SymbolOf(name));
  return function;
}

StatusOr<CUdeviceptr> Module::Variable(const std::string& name, size_t bytes) const {
  CUdeviceptr address = 0;
  size_t room = 0;
  HONE_CUDA(cuModuleGetGlobal, &address, &room, module_, SymbolOf(name));
  if (room < bytes)
    return Ineligible("its variable {} has {} bytes, and the argument has {}", name, room, bytes);
  return address;
}

const char* Module::SymbolOf(const std::string& name) const {
  return (symbols_.contains(name) ? symbols_.at(name) : name).c_str();
}

Status Module::AllowSharedBytes(CUfunction function, int bytes) {
  const std::lock_guard lock(mutex_);
  if (bytes <= shared_bytes_[function]) return OkStatus();
  HONE_CUDA(cuFuncSetAttribute, function, CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES, bytes);
  shared_bytes_[function] = bytes;
  return OkStatus();
}

void Module::KeepForever() {
  std::call_once(kept_, [this] { self_ = shared_from_this(); });
}

}  // namespace hone::kernels
