#pragma once

#include "tuning/registry.h"

namespace hone {

// All of honed, serving these families: the command line, the daemon and its workers.
// Returns the exit status.
int DaemonMain(int argc, char** argv, const Registry& registry);

}  // namespace hone
