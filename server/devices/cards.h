// What the operator's settings make of the GPUs that a probe has found.
#pragma once

#include "config/config.h"
#include "hone/v1/messages.pb.h"

namespace hone::server {

// Leaves the cards of gpu.devices, says which are preferred, and puts the compiler's options in
// their environments. A card that is not there is an error that names its setting.
StatusOr<v1::ListDevicesResponse> ConfigureCards(v1::ListDevicesResponse probed,
                                                 const Config& config);

}  // namespace hone::server
