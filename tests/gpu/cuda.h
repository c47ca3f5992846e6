// What a user's CUDA program has: memory, streams and graphs.
#pragma once

#include <string>

#include "kernels/launch/driver.h"
#include "tests/support/check.h"

// Calls any function of the driver, which the tests do not link.
#define REQUIRE_CUDA(function, ...)                                                                \
  REQUIRE(::hone::test::DriverFunction<decltype(::function)>(HONE_QUOTE(function))(__VA_ARGS__) == \
          CUDA_SUCCESS)

namespace hone::test {

template <typename Function>
Function* DriverFunction(const char* name) {
  Function* function = nullptr;
  REQUIRE_OK(Value(SharedLibrary::Open({"libcuda.so.1"})).Bind(name, function));
  return function;
}

// Memory on the GPU, which starts with every bit set. `offset` misaligns it.
class Memory {
 public:
  explicit Memory(int64_t bytes, int offset = 0) : bytes_(bytes), offset_(offset) {
    REQUIRE_CUDA(cuMemAlloc, &base_, bytes + offset + 1);
    Poison();
  }
  explicit Memory(std::string_view content, int offset = 0) : Memory(std::ssize(content), offset) {
    REQUIRE_CUDA(cuMemcpyHtoD, base_ + offset_, content.data(), content.size());
    REQUIRE_CUDA(cuStreamSynchronize, nullptr);
  }
  ~Memory() { Cuda().cuMemFree(base_); }
  Memory(const Memory&) = delete;
  Memory& operator=(const Memory&) = delete;

  void* get() const { return std::bit_cast<void*>(base_ + offset_); }

  void Poison() const {
    REQUIRE_CUDA(cuMemsetD8, base_ + offset_, 0xff, bytes_);
    REQUIRE_CUDA(cuStreamSynchronize, nullptr);
  }

  // Waits for every stream that NewStream made.
  std::string Read() const {
    std::string content(bytes_, '\0');
    REQUIRE_CUDA(cuMemcpyDtoH, content.data(), base_ + offset_, content.size());
    return content;
  }

 private:
  CUdeviceptr base_ = 0;
  int64_t bytes_;
  int offset_;
};

inline CudaHandle<CUstream, &Driver::cuStreamDestroy> NewStream() {
  CUstream stream = nullptr;
  REQUIRE_CUDA(cuStreamCreate, &stream, CU_STREAM_DEFAULT);
  return CudaHandle<CUstream, &Driver::cuStreamDestroy>(stream);
}

}  // namespace hone::test
