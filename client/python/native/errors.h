// From statuses to Python's exceptions.
#pragma once

#include <nanobind/nanobind.h>

#include "client/cpp/connection.h"

namespace hone::python {

namespace nb = nanobind;

// Raises a signal handler's exception if there is one, else the class of hone.errors for the
// status.
[[noreturn]] void Raise(const Status& status);

template <typename T>
T ValueOrRaise(StatusOr<T> result) {
  if (!result.ok()) Raise(result.status());
  return *std::move(result);
}

// Lets other threads run during a call, and Ctrl-C end it.
template <typename Call>
auto Blocking(const Call& call) {
  const nb::gil_scoped_release unlocked;
  const Interruptible by_signals([] {
    const nb::gil_scoped_acquire locked;
    return PyErr_Occurred() != nullptr || PyErr_CheckSignals() != 0;
  });
  return call();
}

}  // namespace hone::python
