// Where a call on host tensors runs. The strategies are
//   sequential, simd, parallel threads=N   the CPU's best of that kind
//   gpu card=I                             that GPU's winner
//   hybrid card=I cpu_percent=P            both at once, the CPU taking the first rows
// Their plans are empty, since the devices' own answers fill them in at each call.
#pragma once

#include <span>

#include "tuning/family/family.h"

namespace hone {

v1::Environment MachineOf(const v1::Environment& cpu, std::span<const v1::Environment> cards);

// The placements of another family's problems. Its environments come from MachineOf.
std::shared_ptr<const Family> NewPlacementFamily(std::shared_ptr<const Family> placed);

// How many of the first rows the CPU takes, for a hybrid.
int64_t CpuRows(const v1::Strategy& placement, int64_t rows);

// Whether a strategy of the CPU's own is one that a placement stands for.
bool Fulfils(const v1::Strategy& strategy, const v1::Strategy& placement);

}  // namespace hone
