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

// Whether a sample of its elements has a NaN.
StatusOr<bool> HasNans(kernels::Gauges& gauges, const kernels::Buffer& buffer);

// What an argument of one value throughout is given.
enum class Range {
  kNarrow,  // Floats keep their sign and about their size. Zeros become positive.
  kWide,    // Floats of either sign, and a mix of zeros and ones for a mask or for indices.
};

// Changes no more than the evidence calls for, since a function may need its input sorted.
Status Vary(kernels::Gauges& gauges, std::span<const Argument> copies, const Evidence& evidence,
            Range range);

}  // namespace hone::internal
