#pragma once

#include "tuning/family/family.h"

namespace hone::kernels {

// The source of a GPU's instruments, which is compiled as a family's kernels are.
const FamilyCode& InstrumentsCode();
v1::Module InstrumentsModule();
v1::Module CeilingsModule();

}  // namespace hone::kernels
