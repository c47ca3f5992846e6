#pragma once

#include <google/protobuf/message.h>
#include <nanobind/nanobind.h>

namespace hone::python {

// Its fields by name, with an enum's value as its name. One that can be unset, and is, is left out.
nanobind::dict DictOf(const google::protobuf::Message& message);

}  // namespace hone::python
