#pragma once

#include <absl/container/inlined_vector.h>
#include <nanobind/nanobind.h>
#include <nanobind/ndarray.h>

#include <deque>

#include "kernels/launch/gauges.h"

namespace hone::python {

// How one of a framework's tensors lies in memory. It owns nothing.
struct View {
  using Sizes = absl::InlinedVector<int64_t, 6>;

  uintptr_t address;
  std::string dtype;  // NumPy's name for it.
  int64_t itemsize;
  Sizes shape;
  Sizes strides;  // In elements.
  int gpu;        // Its ordinal; negative on the host.

  // From its lowest element to its highest.
  kernels::Buffer Span() const;
};

// Takes an object with __dlpack__, or with Python's buffer protocol.
View ViewOfDlpack(nanobind::handle tensor);

struct ExchangeApi;

// What is looked up once for each class of tensor.
struct TensorClass {
  nanobind::object type;
  const ExchangeApi* exchange;  // DLPack's table of C functions, if the class has one.
  nanobind::object framework;   // A hone._frameworks.Framework, and then its members.
  bool is_known;
  nanobind::object empty_like;
  nanobind::object stream;

  View ViewOf(nanobind::handle tensor) const;
};

// Guarded by the interpreter's lock.
class TensorClasses {
 public:
  // Raises if it is no tensor.
  std::shared_ptr<const TensorClass> Of(nanobind::handle tensor);

 private:
  std::deque<std::shared_ptr<const TensorClass>> known_;  // The latest few.
};

v1::DType TypeNamed(std::string_view numpy_name);  // Unspecified if operations do not take it.

// Raises unless operations take it.
nanobind::dlpack::dtype DlpackTypeNamed(std::string_view numpy_name);

}  // namespace hone::python
