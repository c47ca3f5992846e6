#pragma once

#include "config/config.h"

namespace hone::internal {

// Starts honed in the background at the store's socket, unless something listens there, and waits
// until it is ready. Of any number of processes that do this at once, one starts it.
Status StartDaemon(const Config& config);

}  // namespace hone::internal
