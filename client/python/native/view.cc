#include "client/python/native/view.h"

#include <absl/container/flat_hash_map.h>

#include "client/python/native/errors.h"
#include "tuning/problem/tensor.h"

namespace hone::python {

// The start of DLPackExchangeAPI, in DLPack's major version 1.
struct ExchangeApi {
  uint32_t major_version;
  uint32_t minor_version;
  std::array<void*, 4> unused;
  int (*describe)(void* object, nb::dlpack::dltensor* tensor);  // May be null.
};

namespace {

constexpr size_t kMaxClasses = 16;
constexpr uint8_t kE4m3 = 10;  // DLPack's codes for fp8.
constexpr uint8_t kE5m2 = 12;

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

std::string NameOfType(nb::dlpack::dtype dtype) {
  if (dtype.code == kE4m3) return NumpyName(v1::DTYPE_F8E4M3);
  if (dtype.code == kE5m2) return NumpyName(v1::DTYPE_F8E5M2);
  return KindOf(nb::dlpack::dtype_code{dtype.code}) + std::to_string(dtype.bits);
}

std::optional<View> ViewOfTensor(const nb::dlpack::dltensor& tensor) {
  const int device = tensor.device.device_type;
  const bool on_gpu =
      device == nb::device::cuda::value || device == nb::device::cuda_managed::value;
  if (!on_gpu && device != nb::device::cpu::value && device != nb::device::cuda_host::value)
    return std::nullopt;
  return View{.address = std::bit_cast<uintptr_t>(tensor.data) + tensor.byte_offset,
              .dtype = NameOfType(tensor.dtype),
              .itemsize = (tensor.dtype.bits * tensor.dtype.lanes + 7) / 8,
              .shape = View::Sizes(tensor.shape, tensor.shape + tensor.ndim),
              .strides = View::Sizes(tensor.strides, tensor.strides + tensor.ndim),
              .gpu = on_gpu ? tensor.device.device_id : -1};
}

}  // namespace

kernels::Buffer View::Span() const {
  int64_t lowest = 0;
  int64_t count = 1;
  for (size_t i = 0; i < shape.size(); ++i) {
    lowest += (shape[i] - 1) * std::min<int64_t>(strides[i], 0);
    count += (shape[i] - 1) * std::abs(strides[i]);
  }
  if (std::ranges::count(shape, 0) > 0) lowest = count = 0;
  kernels::Buffer buffer{std::bit_cast<char*>(address) + lowest * itemsize, count * itemsize,
                         TypeNamed(dtype), gpu >= 0};
  if (!IsFloat(buffer.dtype)) buffer.dtype = v1::DTYPE_UNSPECIFIED;
  // Their variants differ only in the exponent's bias and the largest codes.
  if (dtype.starts_with("float8_e4m3")) buffer.dtype = v1::DTYPE_F8E4M3;
  if (dtype.starts_with("float8_e5m2")) buffer.dtype = v1::DTYPE_F8E5M2;
  if (dtype == "complex64") buffer.dtype = v1::DTYPE_F32;
  if (dtype == "complex128") buffer.dtype = v1::DTYPE_F64;
  return buffer;
}

View ViewOfDlpack(nb::handle tensor) {
  nb::ndarray<nb::ro> array;
  if (!nb::try_cast(tensor, array, false))
    Raise(BadInput("a {} does not give its memory through DLPack", nb::inst_name(tensor).c_str()));
  std::optional<View> view = ViewOfTensor({.data = const_cast<void*>(array.data()),
                                           .device = {array.device_type(), array.device_id()},
                                           .ndim = static_cast<int>(array.ndim()),
                                           .dtype = array.dtype(),
                                           .shape = const_cast<int64_t*>(array.shape_ptr()),
                                           .strides = const_cast<int64_t*>(array.stride_ptr())});
  if (!view) Raise(BadInput("a tensor is neither on the host nor on a CUDA device"));
  return *std::move(view);
}

View TensorClass::ViewOf(nb::handle tensor) const {
  if (nb::dlpack::dltensor described; exchange != nullptr) {
    if (exchange->describe(tensor.ptr(), &described) == 0 && described.strides != nullptr) {
      if (std::optional<View> view = ViewOfTensor(described)) return *std::move(view);
    }
    PyErr_Clear();  // The framework says better what is wrong.
  }
  return nb::cast<View>(framework.attr("view")(tensor));
}

std::shared_ptr<const TensorClass> TensorClasses::Of(nb::handle tensor) {
  for (const auto& known : known_) {
    if (known->type.is(tensor.type())) return known;
  }
  const nb::object framework =
      nb::module_::import_("hone._frameworks").attr("framework_of")(tensor);
  const nb::object table = nb::getattr(tensor.type(), "__dlpack_c_exchange_api__", nb::none());
  const auto* exchange =
      static_cast<const ExchangeApi*>(PyCapsule_GetPointer(table.ptr(), "dlpack_exchange_api"));
  PyErr_Clear();
  // Unlike __dlpack__, the table orders no stream after the work that makes the tensor.
  const bool is_known = nb::cast<bool>(framework.attr("is_known"));
  if (exchange != nullptr &&
      (!is_known || exchange->major_version != 1 || exchange->describe == nullptr))
    exchange = nullptr;
  auto made = std::make_shared<const TensorClass>(
      TensorClass{nb::borrow(tensor.type()), exchange, framework, is_known,
                  framework.attr("empty_like"), framework.attr("stream")});
  if (known_.size() == kMaxClasses) known_.pop_front();
  return known_.emplace_back(std::move(made));
}

v1::DType TypeNamed(std::string_view numpy_name) {
  // Every launch asks, so the names are made once.
  static const auto* const kTypes = [] {
    auto* types =
        new absl::flat_hash_map<std::string, v1::DType>({{"bool8", v1::DTYPE_BOOL}});  // DLPack's.
    for (int type = 1; type <= v1::DType_MAX; ++type)
      types->emplace(NumpyName(v1::DType{type}), v1::DType{type});
    return types;
  }();
  const auto found = kTypes->find(absl::string_view(numpy_name.data(), numpy_name.size()));
  return found == kTypes->end() ? v1::DTYPE_UNSPECIFIED : found->second;
}

nb::dlpack::dtype DlpackTypeNamed(std::string_view numpy_name) {
  const v1::DType wanted = TypeNamed(numpy_name);
  for (uint8_t code = 0; wanted != v1::DTYPE_UNSPECIFIED && code <= kE5m2; ++code) {
    for (const uint8_t bits : {8, 16, 32, 64}) {
      const nb::dlpack::dtype dtype{.code = code, .bits = bits, .lanes = 1};
      if (TypeNamed(NameOfType(dtype)) == wanted) return dtype;
    }
  }
  Raise(BadInput("Hone makes no array of {}", numpy_name));
}

}  // namespace hone::python
