#pragma once

#include <nanobind/nanobind.h>

#include "client/cpp/call.h"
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

const char* NumpyName(v1::DType dtype);

// Fails unless the tensors are on one device, and of types that operations take.
Status AddTensors(Call& call, const std::vector<View*>& inputs, const std::vector<View*>& outputs);

}  // namespace hone::python
