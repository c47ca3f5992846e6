#pragma once

#include <nanobind/nanobind.h>

#include "kernels/launch/gauges.h"

namespace hone::python {

// How one of a framework's tensors lies in memory. It owns nothing.
struct View {
  uintptr_t address;
  std::string dtype;  // NumPy's name for it.
  int64_t itemsize;
  std::vector<int64_t> shape;
  std::vector<int64_t> strides;  // In elements.
  int gpu;                       // Its ordinal; negative on the host.

  // From its lowest element to its highest.
  Buffer Span() const;
};

// Takes an object with __dlpack__, or with Python's buffer protocol.
View ViewOfDlpack(nanobind::handle tensor);

// Through DLPack's table of C functions if the tensor's class has one, which is ten times quicker than
// hone._frameworks.view_of, and otherwise through that.
View ViewOf(nanobind::handle tensor);

const char* NumpyName(v1::DType dtype);
v1::DType TypeNamed(std::string_view numpy_name);  // Unspecified if operations do not take it.

}  // namespace hone::python
