#pragma once

#include "hone/v1/messages.pb.h"

namespace hone::kernels {

v1::Device DescribeCpu();

// This machine's usable GPUs, then its CPU. It initialises the driver but creates no context.
v1::ListDevicesResponse ProbeDevices();

// After that: whether a driver is installed, though it may not have started.
bool HasDriver();

// The ids of the GPUs that it could not see because of MIG. Beside an instance a process sees no
// whole card, and before driver 570 no other instance.
std::vector<std::string> HiddenGpus(const v1::ListDevicesResponse& probed);

}  // namespace hone::kernels
