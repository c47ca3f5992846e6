#pragma once

#include <functional>

#include "config/config.h"
#include "server/devices/monitor.h"
#include "server/tenancy.h"
#include "tuning/family/registry.h"

namespace hone::server {

struct DaemonOptions {
  Config config;
  std::string address;
  const Monitor& monitor;
  bool leave_when_idle = false;
  std::optional<Tenancy::OnDemand> on_demand;
  std::function<void()> on_ready;
  std::function<void()> on_reclaimed;  // Its socket was removed, and is back.
};

// Serves until SIGTERM, SIGINT or the Stop call. It must be called before any other thread starts,
// so that all of them block those signals. It fails if it loses its socket for good.
Status RunDaemon(DaemonOptions options, const Registry& registry);

}  // namespace hone::server
