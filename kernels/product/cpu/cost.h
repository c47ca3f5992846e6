// A rough model of the CPU kernel, which picks the default and the blockings worth measuring.
#pragma once

#include "kernels/product/cpu/kernel.h"

namespace hone::kernels::product {

// Sums in one vector, for an index of kInstructionSets.
i64 LanesOf(i64 instruction_set, int dtype);

// The cycles that a call takes on cores with so much L2, or with a common amount if that is zero.
double CyclesOf(const CpuCall& call, i64 cache_bytes);

// The same for blocks that were chosen for other sizes, and so need not be equal or fill the
// threads.
double ScheduledCycles(const CpuCall& call, i64 cache_bytes);

}  // namespace hone::kernels::product
