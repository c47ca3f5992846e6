// Arrays in Hone's own memory, which any library can take over through DLPack.
#pragma once

#include <nanobind/nanobind.h>

namespace hone::python {

// Adds new_array and array_of_bytes. An array's memory is freed when its last user lets go.
// Its __dlpack__ orders no stream, so hand it over only when all work on it has ended.
void DefineArrays(nanobind::module_& module);

}  // namespace hone::python
