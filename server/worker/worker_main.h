#pragma once

#include "tuning/family/registry.h"

namespace hone::server {

// The body of a worker process: answers requests on kWorkerChannel until the daemon closes it.
// Compiling, measuring and serving are the same program, in separate processes.
[[noreturn]] void RunWorker(const Registry& registry, std::string_view role);

}  // namespace hone::server
