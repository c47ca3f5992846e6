#pragma once

#include "base/status.h"
#include "hone/v1/messages.pb.h"

namespace hone {

// The device that a request names. Points into `all`, whose last device is the CPU.
StatusOr<const v1::Device*> SelectDevice(const v1::ListDevicesResponse& all,
                                         const v1::DeviceSelector& selector);

}  // namespace hone
