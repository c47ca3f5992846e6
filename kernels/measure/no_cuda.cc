// Takes the place of the GPU files in a build without the toolkit.
#include "kernels/launch/gpus.h"
#include "kernels/measure/gpu_memory.h"

namespace hone::kernels {

StatusOr<std::unique_ptr<Device>> OpenGpu(const std::string& uuid) { return UseGpu(uuid); }
MemoryKind KindOfGpuMemory(const char*) { return MemoryKind::kPlain; }
StatusOr<std::string> LendGpuMemory(const char*) { return UseGpu(""); }
StatusOr<std::shared_ptr<char>> BorrowGpuMemory(const std::string&) { return UseGpu(""); }

}  // namespace hone::kernels
