#pragma once

#include <grpcpp/impl/service_type.h>

#include <memory>

#include "server/access/access.h"
#include "server/core.h"

namespace hone {

// hone.v1.HoneService. `core` and `access` must outlive it.
std::unique_ptr<grpc::Service> NewService(Core& core, Access& access);

}  // namespace hone
