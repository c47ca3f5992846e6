#pragma once

#include <string>

#include "config/config.h"

namespace hone {

// Starts honed in the background at a unix: address, unless something listens there, and waits
// until it is ready. Of any number of processes that do this at once, one starts it.
Status StartDaemon(const Config& config, const std::string& address);

}  // namespace hone
