#include "client/python/native/view.h"

#include <nanobind/ndarray.h>

#include "client/python/native/errors.h"
#include "tuning/tensor.h"

namespace hone::python {
namespace {

constexpr std::array kTypes = {v1::DTYPE_BF16, v1::DTYPE_F16, v1::DTYPE_F32, v1::DTYPE_F64};

v1::DType TypeNamed(std::string_view name) {
  const auto* found = std::ranges::find(kTypes, name, [](v1::DType type) { return std::string_view(NumpyName(type)); });
  return found == kTypes.end() ? v1::DTYPE_UNSPECIFIED : *found;
}

const char* KindOf(nb::dlpack::dtype_code code) {
  switch (code) {
    case nb::dlpack::dtype_code::Int: return "int";
    case nb::dlpack::dtype_code::UInt: return "uint";
    case nb::dlpack::dtype_code::Float: return "float";
    case nb::dlpack::dtype_code::Bfloat: return "bfloat";
    case nb::dlpack::dtype_code::Complex: return "complex";
    case nb::dlpack::dtype_code::Bool: return "bool";
    default: return "other";
  }
}

}  // namespace

Buffer View::Span() const {
  int64_t lowest = 0;
  int64_t count = 1;
  for (size_t i = 0; i < shape.size(); ++i) {
    lowest += (shape[i] - 1) * std::min<int64_t>(strides.at(i), 0);
    count += (shape[i] - 1) * std::abs(strides[i]);
  }
  if (std::ranges::count(shape, 0) > 0) lowest = count = 0;
  Buffer buffer{std::bit_cast<char*>(address) + lowest * itemsize, count * itemsize, TypeNamed(dtype), gpu >= 0};
  if (dtype == "complex64") buffer.dtype = v1::DTYPE_F32;
  if (dtype == "complex128") buffer.dtype = v1::DTYPE_F64;
  return buffer;
}

View ViewOfDlpack(nb::handle tensor) {
  nb::ndarray<nb::ro> array;
  if (!nb::try_cast(tensor, array, false)) Raise(BadInput("a {} does not give its memory through DLPack", nb::inst_name(tensor).c_str()));
  const int device = array.device_type();
  const bool on_gpu = device == nb::device::cuda::value || device == nb::device::cuda_managed::value;
  if (!on_gpu && device != nb::device::cpu::value && device != nb::device::cuda_host::value)
    Raise(BadInput("a tensor is neither on the host nor on a CUDA device"));
  return {.address = std::bit_cast<uintptr_t>(array.data()),
          .dtype = fmt::format("{}{}", KindOf(nb::dlpack::dtype_code{array.dtype().code}), array.dtype().bits),
          .itemsize = static_cast<int64_t>(array.itemsize()),
          .shape = {array.shape_ptr(), array.shape_ptr() + array.ndim()},
          .strides = {array.stride_ptr(), array.stride_ptr() + array.ndim()},
          .gpu = on_gpu ? array.device_id() : -1};
}

const char* NumpyName(v1::DType dtype) {
  switch (dtype) {
    case v1::DTYPE_F16: return "float16";
    case v1::DTYPE_BF16: return "bfloat16";
    case v1::DTYPE_F32: return "float32";
    default: return "float64";
  }
}

Status AddTensors(Call& call, const std::vector<View*>& inputs, const std::vector<View*>& outputs) {
  if (inputs.empty()) return BadInput("an operation needs an input");
  for (const auto* views : {&inputs, &outputs}) {
    for (const View* view : *views) {
      const v1::DType dtype = TypeNamed(view->dtype);
      if (dtype == v1::DTYPE_UNSPECIFIED)
        return BadInput("a tensor is {}; operations take float16, bfloat16, float32 and float64", view->dtype);
      if (view->gpu != inputs.front()->gpu) return BadInput("the tensors are on different devices");
      const int alignment = view->gpu < 0 ? 0 : AlignmentOf(view->address);  // Host data is copied.
      (call.*(views == &inputs ? &Call::Input : &Call::Output))(dtype, view->shape, view->strides, alignment);
    }
  }
  return OkStatus();
}

}  // namespace hone::python
