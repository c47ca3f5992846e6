#pragma once

#include <nanobind/nanobind.h>

#include "client/cpp/autotune/watch.h"
#include "client/python/native/view.h"

namespace hone::python {

// A tensor that has no view is empty.
std::vector<internal::Argument> ArgumentsOf(const std::vector<std::optional<View>>& views);

void DefineWatch(nanobind::module_& module);

}  // namespace hone::python
