// A definition's problems. One that has been described has every size as an attribute.
#pragma once

#include "tuning/family/blueprint.h"
#include "tuning/family/family.h"

namespace hone::kernels::source {

// A size comes from an attribute, else a tensor's dimension, else a sample's, else its default.
StatusOr<Description> Describe(const Blueprint& blueprint, const v1::Problem& request);

Configurations::Point SizesOf(const Blueprint& blueprint, const v1::Problem& problem);

// The operands' positions, by slot: those that are read, and then those that are written.
std::vector<int> OperandsBySlot(const v1::Definition& definition);

// The last is on the definition's samples. If those are zeros, one on other values comes first.
std::vector<worker::Check> ChecksOf(const Blueprint& blueprint, const v1::Problem& problem);

// Whether a problem has nothing to write, or nothing to read where it might.
bool IsEmpty(const v1::Problem& problem);

}  // namespace hone::kernels::source
