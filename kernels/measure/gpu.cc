#include "kernels/launch/driver.h"
#include "kernels/launch/gpus.h"
#include "kernels/measure/device.h"
#include "kernels/measure/gpu_instruments.h"
#include "kernels/measure/gpu_memory.h"

namespace hone::kernels {
namespace {

CUdeviceptr Address(const void* pointer) { return reinterpret_cast<CUdeviceptr>(pointer); }

class Gpu final : public Device {
 public:
  static StatusOr<std::unique_ptr<Device>> New() {
    CUstream stream = nullptr;
    HONE_CUDA(cuStreamCreate, &stream, CU_STREAM_NON_BLOCKING);
    return std::make_unique<Gpu>(stream);
  }

  explicit Gpu(CUstream stream) : stream_(stream) {}

  Status Set(void* to, unsigned char value, int64_t bytes) override {
    if (bytes > 0) HONE_CUDA(cuMemsetD8Async, Address(to), value, bytes, stream_.get());
    return OkStatus();
  }

  Status QueueCopy(void* to, const void* from, int64_t bytes) override {
    if (bytes > 0) HONE_CUDA(cuMemcpyAsync, Address(to), Address(from), bytes, stream_.get());
    return OkStatus();
  }

  Status Wait() override {
    HONE_CUDA(cuStreamSynchronize, stream_.get());
    return OkStatus();
  }

  Stream stream() const override { return stream_.get(); }
  StatusOr<std::unique_ptr<Device>> NewSibling() const override { return New(); }

  StatusOr<std::unique_ptr<Instruments>> NewInstruments(const std::string& image) override {
    return NewGpuInstruments(*this, image);
  }

 private:
  StatusOr<int64_t> FreeBytes() const override {
    size_t free = 0;
    size_t total = 0;
    HONE_CUDA(cuMemGetInfo, &free, &total);
    return static_cast<int64_t>(free);
  }

  StatusOr<std::shared_ptr<char>> Claim(int64_t bytes, MemoryKind kind) override {
    StatusOr<std::shared_ptr<char>> memory = AllocateOnGpu(bytes, kind);
    if (memory.ok()) return memory;
    return Within(fmt::format("cannot allocate {} bytes on the GPU", bytes), memory.status());
  }

  CudaHandle<CUstream, &Driver::cuStreamDestroy> stream_;
};

}  // namespace

StatusOr<std::unique_ptr<Device>> OpenGpu(const std::string& uuid) {
  HONE_RETURN_IF_ERROR(UseGpu(uuid));
  return Gpu::New();
}

}  // namespace hone::kernels
