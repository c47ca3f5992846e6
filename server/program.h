#pragma once

#include "server/devices/monitor.h"
#include "tuning/family/registry.h"

namespace hone::server {

// All of honed, serving these families: the command line, the daemon and its workers.
// Returns the exit status.
int DaemonMain(int argc, char** argv, const Registry& registry,
               const Monitor& monitor = *NewNvmlMonitor());

}  // namespace hone::server
