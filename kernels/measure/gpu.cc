#include "kernels/launch/driver.h"
#include "kernels/launch/gpus.h"
#include "kernels/measure/device.h"
#include "kernels/measure/gpu_instruments.h"

namespace hone {
namespace {

CUdeviceptr Address(const void* pointer) { return reinterpret_cast<CUdeviceptr>(pointer); }

class Gpu final : public Device {
 public:
  explicit Gpu(CUstream stream) : stream_(stream) {}

  Status Set(void* to, unsigned char value, int64_t bytes) override {
    HONE_CUDA(cuMemsetD8Async, Address(to), value, bytes, stream_.get());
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

  StatusOr<std::shared_ptr<char>> Claim(int64_t bytes) override {
    CUdeviceptr address = 0;
    HONE_RETURN_IF_ERROR(
        Within(fmt::format("cannot allocate {} bytes on the GPU", bytes),
               CudaStatus(Cuda().cuMemAlloc(&address, std::max<int64_t>(bytes, 1)), "cuMemAlloc")));
    return std::shared_ptr<char>(std::bit_cast<char*>(address),
                                 [](char* memory) { Cuda().cuMemFree(Address(memory)); });
  }

  CudaHandle<CUstream, &Driver::cuStreamDestroy> stream_;
};

}  // namespace

StatusOr<std::unique_ptr<Device>> OpenGpu(const std::string& uuid) {
  HONE_RETURN_IF_ERROR(UseGpu(uuid));
  CUstream stream = nullptr;
  HONE_CUDA(cuStreamCreate, &stream, CU_STREAM_NON_BLOCKING);
  return std::make_unique<Gpu>(stream);
}

}  // namespace hone
