// hone.execute_with_tuning. It wraps each of the caller's calls, so its arguments are read here:
// in Python that takes 30 µs once the work has emptied the caches.
#pragma once

#include <nanobind/nanobind.h>

#include "client/cpp/client.h"

namespace hone::python {

namespace nb = nanobind;

nb::object ExecuteOnce(Client& client, const std::string& operation, nb::handle shapes,
                       const nb::callable& work, nb::handle strategies);

}  // namespace hone::python
