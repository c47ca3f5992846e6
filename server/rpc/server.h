#pragma once

#include <memory>

#include "server/access/access.h"
#include "server/core.h"
#include "server/tenancy.h"

namespace hone::server {

// Serves hone.v1, health checking and reflection from gRPC's threads, until it is destroyed.
class RpcServer {
 public:
  // The first three must outlive the result. With no `tcp_address`, it opens no port.
  static StatusOr<std::unique_ptr<RpcServer>> Start(Core& core, Access& access, Tenancy& tenancy,
                                                    const Config& config,
                                                    const std::string& tcp_address);

  virtual ~RpcServer() = default;

  // Serves a connection to the Unix socket that `access` admits.
  virtual void Adopt(UniqueFd connection) = 0;
};

}  // namespace hone::server
