// What a caller requires of the arithmetic, as text writes it: "deterministic=true precision=int8".
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "base/status.h"
#include "hone/v1/problem.pb.h"

namespace hone {

bool IsNumericsName(std::string_view name);

// The name and value of each setting that is given.
std::vector<std::pair<const char*, std::string>> NumericsPairs(const v1::Numerics& numerics);

// The same, each with a space before it.
std::string NumericsText(const v1::Numerics& numerics);

// Moves the attributes of these names to the problem's numerics.
Status TakeNumerics(v1::Problem& problem);

// Leaves only what narrows or widens the choice of strategies, as a key has it.
Status SettleNumerics(v1::Numerics& numerics, bool can_reduce, bool has_tensor_cores);

}  // namespace hone
