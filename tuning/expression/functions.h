// The functions that expressions can call.
#pragma once

#include "tuning/expression/value.h"

namespace hone::expression {

using Function = Value (*)(std::span<const Value> arguments, Meter& meter);

// Fails if there is none of that name, or it takes another number of arguments.
StatusOr<Function> FunctionNamed(std::string_view name, size_t arguments);

}  // namespace hone::expression
