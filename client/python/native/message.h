#pragma once

#include <google/protobuf/message.h>
#include <nanobind/nanobind.h>

#include "hone/v1/messages.pb.h"

namespace hone::python {

// Its fields by name, with an enum's value as its name. One that can be unset, and is, is left out.
nanobind::dict DictOf(const google::protobuf::Message& message);

// The fields of a hone.Answer. Through reflection, a look-up takes a sixth longer.
nanobind::dict FieldsOf(const v1::Answer& answer);

}  // namespace hone::python
