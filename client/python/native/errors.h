// From statuses to Python's exceptions.
#pragma once

#include <nanobind/nanobind.h>

#include <optional>

#include "client/cpp/connection/connection.h"

namespace hone::python {

namespace nb = nanobind;

// Raises the class of hone.errors for the status, unless an exception is set already.
[[noreturn]] void Raise(const Status& status);

template <typename T>
T ValueOrRaise(StatusOr<T> result) {
  if (!result.ok()) Raise(result.status());
  return *std::move(result);
}

// As nb::gil_scoped_release, for a wait that may outlast the interpreter.
class WithoutGil {
 public:
  WithoutGil() = default;
  ~WithoutGil();
  WithoutGil(const WithoutGil&) = delete;
  WithoutGil& operator=(const WithoutGil&) = delete;

 private:
  PyThreadState* state_ = PyEval_SaveThread();
};

// Runs Python's signal handlers while this thread waits, and logs what it waits for. An exception
// is held back until the call has tidied up, which may run Python.
class Signals {
 public:
  Interruptible Scope();
  void Reraise();  // Needs the GIL.

 private:
  std::optional<nb::python_error> raised_;
};

// Lets other threads run during a call, and Ctrl-C end it.
template <typename Call>
auto Blocking(const Call& call) {
  Signals signals;
  auto result = [&] {
    const WithoutGil unlocked;
    const Interruptible scope = signals.Scope();
    return call();
  }();
  signals.Reraise();
  return result;
}

}  // namespace hone::python
