// Other values for a copy of a call's arguments, where the call's own would let a wrong candidate
// pass.
#pragma once

#include "client/cpp/autotune/candidates.h"
#include "client/cpp/autotune/evidence.h"

namespace hone::internal {

enum class Variety {
  kZeros,
  kOneValue,
  kPadded,  // Mixed floats that end in a zero, where a skipped tail would not show.
  kMixed,
};

// By a sample of its elements.
StatusOr<Variety> VarietyOf(kernels::Gauges& gauges, const Argument& argument);

// Changes no more than the evidence calls for, since a function may need its input sorted, positive
// or within a range.
Status Vary(kernels::Gauges& gauges, std::span<const Argument> copies, const Evidence& evidence);

}  // namespace hone::internal
