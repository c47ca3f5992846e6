// hone._native.Router.
#pragma once

#include <nanobind/nanobind.h>

#include "client/python/native/view.h"
#include "client/routing/router.h"

namespace hone::python {

struct PythonRouter {
  PythonRouter(Connection connection, std::string library, nanobind::callable record,
               bool routes_host);

  // It is never destroyed: as the interpreter ends, other threads may be in the middle of a call.
  routing::Router& router;
  TensorClasses classes;
};

void DefineRouter(nanobind::module_& module);

}  // namespace hone::python
