#include "client/python/native/errors.h"

namespace hone::python {

void Raise(const Status& status) {
  if (PyErr_Occurred() == nullptr) {
    const nb::object error =
        nb::module_::import_("hone.errors")
            .attr("error_for")(status.raw_code(),
                               nb::bytes(status.message().data(), status.message().size()),
                               status == Forked());
    PyErr_SetObject(error.type().ptr(), error.ptr());
  }
  throw nb::python_error();
}

}  // namespace hone::python
