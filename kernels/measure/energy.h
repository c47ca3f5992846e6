#pragma once

#include "kernels/measure/device.h"

namespace hone::kernels {

// Runs `launch` back to back for about kEnergyWindow, and returns the whole card's energy for one
// run, in joules. Fails with kFailedPrecondition if NVML does not count this GPU's energy.
StatusOr<double> JoulesPerRun(const std::string& uuid, Device& gpu, const Launch& launch);

}  // namespace hone::kernels
