#include "client/python/native/arrays.h"

#include <nanobind/stl/string_view.h>
#include <nanobind/stl/vector.h>

#include <cstring>
#include <numeric>

#include "client/python/native/launch.h"

#if HONE_HAS_CUDA
#include "kernels/launch/driver.h"
#endif

namespace hone::python {
namespace {

using SharedBytes = std::shared_ptr<void>;
using DlpackArray = nb::ndarray<nb::array_api>;

constexpr std::align_val_t kHostAlignment{256};  // DLPack's. JAX copies what is less aligned.

SharedBytes NewHostMemory(size_t bytes) {
  return {operator new(bytes, kHostAlignment),
          [](void* address) { operator delete(address, kHostAlignment); }};
}

StatusOr<SharedBytes> NewGpuMemory([[maybe_unused]] size_t bytes, int gpu) {
  const kernels::GpuScope entered(gpu);
  HONE_RETURN_IF_ERROR(entered.status());
#if HONE_HAS_CUDA
  CUdeviceptr address = 0;
  HONE_CUDA(cuMemAlloc, &address, std::max<size_t>(bytes, 1));
  return SharedBytes(std::bit_cast<void*>(address), [address, gpu](void*) {
    // Freeing waits for all of the GPU's work, and some of that may be waiting to run Python.
    const WithoutGil unlocked;
    const kernels::GpuScope freeing(gpu);  // The library may call this on any thread.
    const kernels::RelaxedCapture relaxed;
    kernels::Cuda().cuMemFree(address);
  });
#else
  return BadInput("this build of Hone has no GPU support");
#endif
}

DlpackArray NewArray(std::string_view dtype, const std::vector<size_t>& shape, int gpu) {
  const nb::dlpack::dtype type = DlpackTypeNamed(dtype);
  const size_t bytes =
      std::accumulate(shape.begin(), shape.end(), size_t{type.bits} / 8, std::multiplies());
  auto* const memory =
      new SharedBytes(gpu < 0 ? NewHostMemory(bytes) : ValueOrRaise(NewGpuMemory(bytes, gpu)));
  const nb::capsule owner(memory,
                          [](void* held) noexcept { delete static_cast<SharedBytes*>(held); });
  const int device = gpu < 0 ? nb::device::cpu::value : nb::device::cuda::value;
  return {memory->get(), shape.size(), shape.data(), owner,
          nullptr,       type,         device,       std::max(gpu, 0)};
}

DlpackArray ArrayOfBytes(std::string_view dtype, const std::vector<size_t>& shape,
                         const nb::bytes& data) {
  DlpackArray array = NewArray(dtype, shape, -1);
  if (data.size() != array.nbytes())
    Raise(BadInput("an array of {} bytes cannot hold {}", array.nbytes(), data.size()));
  std::memcpy(array.data(), data.data(), data.size());
  return array;
}

}  // namespace

void DefineArrays(nb::module_& module) {
  module.def("new_array", NewArray);
  module.def("array_of_bytes", ArrayOfBytes);
}

}  // namespace hone::python
