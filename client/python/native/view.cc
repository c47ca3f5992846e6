#include "client/python/native/view.h"

#include <nanobind/ndarray.h>

#include "client/python/native/errors.h"
#include "tuning/tensor.h"

namespace hone::python {
namespace {

constexpr std::array kTypes = {v1::DTYPE_BF16, v1::DTYPE_F16, v1::DTYPE_F32, v1::DTYPE_F64};

// The start of DLPackExchangeAPI, in DLPack's major version 1.
struct ExchangeApi {
  uint32_t major_version;
  uint32_t minor_version;
  std::array<void*, 4> unused;
  int (*describe)(void* object, nb::dlpack::dltensor* tensor);  // May be null.
};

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

std::optional<View> ViewOfTensor(const nb::dlpack::dltensor& tensor) {
  const int device = tensor.device.device_type;
  const bool on_gpu = device == nb::device::cuda::value || device == nb::device::cuda_managed::value;
  if (!on_gpu && device != nb::device::cpu::value && device != nb::device::cuda_host::value) return std::nullopt;
  return View{.address = std::bit_cast<uintptr_t>(tensor.data) + tensor.byte_offset,
              .dtype = KindOf(nb::dlpack::dtype_code{tensor.dtype.code}) + std::to_string(tensor.dtype.bits),
              .itemsize = (tensor.dtype.bits * tensor.dtype.lanes + 7) / 8,
              .shape = {tensor.shape, tensor.shape + tensor.ndim},
              .strides = {tensor.strides, tensor.strides + tensor.ndim},
              .gpu = on_gpu ? tensor.device.device_id : -1};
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
  std::optional<View> view = ViewOfTensor({.data = const_cast<void*>(array.data()),
                                           .device = {array.device_type(), array.device_id()},
                                           .ndim = static_cast<int>(array.ndim()),
                                           .dtype = array.dtype(),
                                           .shape = const_cast<int64_t*>(array.shape_ptr()),
                                           .strides = const_cast<int64_t*>(array.stride_ptr())});
  if (!view) Raise(BadInput("a tensor is neither on the host nor on a CUDA device"));
  return *std::move(view);
}

View ViewOf(nb::handle tensor) {
  const nb::object table = nb::getattr(tensor.type(), "__dlpack_c_exchange_api__", nb::none());
  if (const auto* api = static_cast<const ExchangeApi*>(PyCapsule_GetPointer(table.ptr(), "dlpack_exchange_api"));
      api != nullptr && api->major_version == 1 && api->describe != nullptr) {
    nb::dlpack::dltensor described;
    if (api->describe(tensor.ptr(), &described) == 0 && described.strides != nullptr) {
      if (std::optional<View> view = ViewOfTensor(described)) return *std::move(view);
    }
  }
  PyErr_Clear();
  return nb::cast<View>(nb::module_::import_("hone._frameworks").attr("view_of")(tensor));
}

const char* NumpyName(v1::DType dtype) {
  switch (dtype) {
    case v1::DTYPE_F16: return "float16";
    case v1::DTYPE_BF16: return "bfloat16";
    case v1::DTYPE_F32: return "float32";
    default: return "float64";
  }
}

v1::DType TypeNamed(std::string_view numpy_name) {
  const auto* found = std::ranges::find(kTypes, numpy_name, [](v1::DType type) { return std::string_view(NumpyName(type)); });
  return found == kTypes.end() ? v1::DTYPE_UNSPECIFIED : *found;
}

}  // namespace hone::python
