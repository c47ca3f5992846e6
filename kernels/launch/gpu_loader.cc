#include <map>
#include <mutex>

#include "base/lru_cache.h"
#include "kernels/launch/cublaslt.h"
#include "kernels/launch/cudnn.h"
#include "kernels/launch/gpus.h"
#include "kernels/launch/kernel.h"
#include "kernels/launch/step.h"

namespace hone::kernels {
namespace {

class CudaLoader final : public GpuLoader {
 public:
  explicit CudaLoader(size_t kept_modules) : keeps_(kept_modules > 0), kept_(kept_modules) {}

  void Wake() override {
    if (const StatusOr<uint64_t> context = CurrentContextId(); context.ok())
      HandleFor(*context).IgnoreError();
  }

  StatusOr<LoadedStep> Load(const v1::Plan& plan, const v1::Step& step,
                            const FetchImage& fetch) override {
    HONE_ASSIGN_OR_RETURN(const uint64_t context, CurrentContextId());
    const RelaxedCapture relaxed;
    if (step.has_kernel()) {
      HONE_ASSIGN_OR_RETURN(auto module, ModuleFor(context, step.kernel().module().hash(), fetch));
      return LoadKernel(plan, step.kernel(), std::move(module));
    }
    if (step.has_copy()) return LoadGpuCopy(step.copy());
    if (step.has_cublaslt()) {
      HONE_ASSIGN_OR_RETURN(cublasLtContext* const handle, HandleFor(context));
      return LoadCublasLt(plan, step.cublaslt(), handle);
    }
    if (step.has_cudnn()) {
      HONE_ASSIGN_OR_RETURN(auto handle, CudnnHandleFor(context));
      return LoadCudnn(plan, step.cudnn(), std::move(handle));
    }
    return Ineligible("the plan has a kind of step that this client does not know; upgrade it");
  }

 private:
  StatusOr<std::shared_ptr<Module>> ModuleFor(uint64_t context, const std::string& hash,
                                              const FetchImage& fetch) {
    const std::lock_guard lock(mutex_);
    std::shared_ptr<Module> module = modules_[{context, hash}].lock();
    if (!module) {
      std::erase_if(modules_, [](const auto& entry) { return entry.second.expired(); });
      HONE_ASSIGN_OR_RETURN(const std::string image, fetch(hash));
      if (Hash(image) != hash) return Error(Code::kDataLoss, "the module {} arrived damaged", hash);
      HONE_ASSIGN_OR_RETURN(module, Module::Load(image));
      modules_[{context, hash}] = module;
    }
    if (keeps_) kept_.Put(fmt::format("{} {}", context, hash), module);
    return module;
  }

  StatusOr<cublasLtContext*> HandleFor(uint64_t context) {
    const std::lock_guard lock(mutex_);
    cublasLtContext*& handle = handles_[context];
    if (handle == nullptr) {
      HONE_ASSIGN_OR_RETURN(handle, NewCublasLtHandle());
    }
    return handle;
  }

  StatusOr<std::shared_ptr<CudnnHandle>> CudnnHandleFor(uint64_t context) {
    const std::lock_guard lock(mutex_);
    std::shared_ptr<CudnnHandle>& handle = cudnn_handles_[context];
    if (handle == nullptr) {
      HONE_ASSIGN_OR_RETURN(handle, NewCudnnHandle());
    }
    return handle;
  }

  const bool keeps_;
  std::mutex mutex_;  // Guards the rest.
  LruCache<std::shared_ptr<Module>> kept_;
  std::map<std::pair<uint64_t, std::string>, std::weak_ptr<Module>> modules_;
  std::map<uint64_t, cublasLtContext*> handles_;
  std::map<uint64_t, std::shared_ptr<CudnnHandle>> cudnn_handles_;
};

}  // namespace

std::unique_ptr<GpuLoader> GpuLoader::Create(size_t kept_modules) {
  return std::make_unique<CudaLoader>(kept_modules);
}

}  // namespace hone::kernels
