#pragma once

#include <memory>

#include "server/core.h"

namespace hone::server {

// An HTTP server, which runs on threads of its own until it is destroyed. `core` must outlive it.
using WebServer = std::shared_ptr<void>;

// /metrics and /healthz, on HOST:PORT.
StatusOr<WebServer> ServeMetrics(Core& core, const std::string& address);

// The pages in dashboard/ and the JSON that they read, on loopback. Whoever has the core's
// token sees what any reader does.
StatusOr<WebServer> ServeDashboard(Core& core, int port);

}  // namespace hone::server
