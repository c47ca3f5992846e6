#pragma once

#include "server/devices/devices.h"
#include "server/log/log.h"
#include "server/worker/module_cache.h"

namespace hone::server {

// What tunes and Execute run on. It owns nothing and is cheap to copy. The Core owns each part.
struct ComputeResources {
  WorkerPool& workers;
  ModuleCache& modules;
  Devices& devices;
  const Log& log;
  Seconds trial_timeout;
  Seconds compile_timeout;
  bool in_background = false;  // Nobody waits, so the device's other users may need its memory.

  // A request for a worker of this device, with its memory rules.
  worker::Request RequestFor(const std::string& device) const {
    worker::Request request;
    request.set_device(device);
    request.set_memory_limit_bytes(in_background ? devices.BackgroundBytes(device)
                                                 : devices.memory_limit_bytes());
    request.set_memory_reserve_bytes(devices.ReserveBytes(device));
    return request;
  }
};

}  // namespace hone::server
