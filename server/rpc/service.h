#pragma once

#include <grpcpp/impl/service_type.h>

#include <memory>

#include "server/access/access.h"
#include "server/core.h"
#include "server/tenancy.h"

namespace hone::server {

// hone.v1.HoneService. Its arguments must outlive it.
std::unique_ptr<grpc::Service> NewService(Core& core, Access& access, Tenancy& tenancy);

}  // namespace hone::server
