#pragma once

#include "hone/v1/messages.pb.h"

namespace hone {

v1::Device DescribeCpu();

// This machine's usable GPUs, then its CPU. It initialises the driver but creates no context.
v1::ListDevicesResponse ProbeDevices();

}  // namespace hone
