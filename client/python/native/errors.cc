#include "client/python/native/errors.h"

#include <cxxabi.h>
#include <unistd.h>

#include "client/cpp/transport/fork.h"

namespace hone::python {

void Raise(const Status& status) {
  if (PyErr_Occurred() == nullptr) {
    const nb::object error =
        nb::module_::import_("hone.errors")
            .attr("error_for")(status.raw_code(),
                               nb::bytes(status.message().data(), status.message().size()),
                               status == internal::Forked());
    PyErr_SetObject(error.type().ptr(), error.ptr());
  }
  throw nb::python_error();
}

// Before 3.14, an exiting Python unwinds a daemon thread that asks for the GIL, and unwinding a
// destructor aborts. So the thread sleeps until the process ends, as later versions have it do.
WithoutGil::~WithoutGil() {
  try {
    PyEval_RestoreThread(state_);
  } catch (const abi::__forced_unwind&) {
    while (true) pause();
  }
}

Interruptible Signals::Scope() {
  const auto interrupted = [this] {
    // Only the main thread runs handlers. Another must not take the GIL while Python exits.
    if (gettid() != getpid()) return false;
    const nb::gil_scoped_acquire locked;
    if (!raised_ && PyErr_CheckSignals() != 0) raised_.emplace();
    return raised_.has_value();
  };
  const auto tell = [this](const std::string& wait) {
    const nb::gil_scoped_acquire locked;
    try {
      nb::module_::import_("hone.errors").attr("tell")(nb::bytes(wait.data(), wait.size()));
    } catch (nb::python_error& error) {
      raised_.emplace(std::move(error));
    }
  };
  return Interruptible(interrupted, tell);
}

void Signals::Reraise() {
  if (raised_) throw nb::python_error(*std::move(raised_));
}

}  // namespace hone::python
