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

inline bool IsFlat(Variety variety) {
  return variety == Variety::kZeros || variety == Variety::kOneValue;
}

// Whole numbers are taken to have a sign, unless they are bytes.
std::vector<double> NumbersIn(std::string_view bytes, const Argument& argument);

// The bytes of the equal elements that a sample begins with, and of those that it ends in. A single
// element counts only if it is a last zero, or the whole sample and one.
struct FlatEnds {
  size_t head = 0;
  size_t tail = 0;
};
FlatEnds FlatEndsOf(std::string sample, const Argument& argument);

// Whether the sample counts in even steps, as a range does, or holds mostly zeros and else one
// float, as an identity matrix does.
bool IsPattern(std::string_view sample, const Argument& argument);

// By a sample of its elements.
StatusOr<Variety> VarietyOf(kernels::Gauges& gauges, const Argument& argument);

// By all of its bytes.
StatusOr<bool> IsAllZeros(kernels::Gauges& gauges, const kernels::Buffer& buffer);

// Changes no more than the evidence calls for, since a function may need its input sorted, positive
// or within a range.
Status Vary(kernels::Gauges& gauges, std::span<const Argument> copies, const Evidence& evidence);

// Fills floats with values of both signs and of several magnitudes.
Status Scatter(kernels::Gauges& gauges, const kernels::Buffer& floats, uint64_t seed);

}  // namespace hone::internal
