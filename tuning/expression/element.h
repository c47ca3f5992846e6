// Values as the elements of tensors.
#pragma once

#include "hone/v1/problem.pb.h"
#include "tuning/expression/value.h"

namespace hone {

// Writes one element at `to`. A float is rounded to a float type, and cut to an integer type. Fails
// if the value is no number, or the integer type has no room for it.
Status WriteElement(const expression::Value& value, v1::DType dtype, char* to);

// The bytes of a scalar. An integer type takes no fraction here.
StatusOr<std::string> ScalarBytes(const expression::Value& value, v1::DType dtype);

// The same for a number as people write it.
StatusOr<std::string> ScalarBytes(std::string_view text, v1::DType dtype);

}  // namespace hone
