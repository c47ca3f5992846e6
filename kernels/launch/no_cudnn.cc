// Takes the place of cudnn.cc in a build without that library's headers.
#include "kernels/launch/cudnn.h"

namespace hone::kernels {

StatusOr<VendorCopy> FindCudnn() { return Ineligible("this build has no cuDNN"); }
StatusOr<std::shared_ptr<CudnnHandle>> NewCudnnHandle() { return FindCudnn().status(); }
StatusOr<LoadedStep> LoadCudnn(const v1::Plan&, const v1::CudnnStep&,
                               std::shared_ptr<CudnnHandle>) {  // NOLINT: as the real one.
  return FindCudnn().status();
}

}  // namespace hone::kernels
