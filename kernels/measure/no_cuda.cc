// Takes the place of the GPU files in a build without the toolkit.
#include "kernels/launch/gpus.h"
#include "kernels/measure/device.h"

namespace hone {

StatusOr<std::unique_ptr<Device>> OpenGpu(const std::string& uuid) { return UseGpu(uuid); }

}  // namespace hone
