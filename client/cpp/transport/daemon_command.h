#pragma once

#include <string>

#include "base/process.h"
#include "config/config.h"

namespace hone::internal {

// How a client runs honed. That will serve other processes too, so of this one's environment it
// gets only where software is installed, and its settings only if `config.shapes_daemon`.
Command DaemonCommand(const Config& config, const std::string& address);

}  // namespace hone::internal
