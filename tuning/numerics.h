// What a caller requires of the arithmetic, as text writes it: "deterministic=true tf32=true".
#pragma once

#include <string>
#include <string_view>

#include "base/status.h"
#include "hone/v1/problem.pb.h"

namespace hone {

inline bool IsNumericsName(std::string_view name) {
  return name == "deterministic" || name == "tf32";
}

// Each setting that is on, with a space before it.
std::string NumericsText(const v1::Numerics& numerics);

// Moves the attributes of these names to the problem's numerics.
Status TakeNumerics(v1::Problem& problem);

}  // namespace hone
