#include <map>
#include <mutex>

#include "base/hash.h"
#include "kernels/launch/cublaslt.h"
#include "kernels/launch/cudnn.h"
#include "kernels/launch/gpus.h"
#include "kernels/launch/kernel.h"
#include "kernels/launch/step.h"

namespace hone {
namespace {

class CudaLoader final : public GpuLoader {
 public:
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
    if (auto loaded = modules_[{context, hash}].lock()) return loaded;
    std::erase_if(modules_, [](const auto& entry) { return entry.second.expired(); });

    HONE_ASSIGN_OR_RETURN(const std::string image, fetch(hash));
    if (Hash(image) != hash) return Error(Code::kDataLoss, "the module {} arrived damaged", hash);
    HONE_ASSIGN_OR_RETURN(auto module, Module::Load(image));
    modules_[{context, hash}] = module;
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

  std::mutex mutex_;  // Guards the maps.
  std::map<std::pair<uint64_t, std::string>, std::weak_ptr<Module>> modules_;
  std::map<uint64_t, cublasLtContext*> handles_;
  std::map<uint64_t, std::shared_ptr<CudnnHandle>> cudnn_handles_;
};

}  // namespace

std::unique_ptr<GpuLoader> GpuLoader::Create() { return std::make_unique<CudaLoader>(); }

}  // namespace hone
