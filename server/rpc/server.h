#pragma once

#include <memory>

#include "server/core.h"
#include "server/rpc/endpoint.h"

namespace hone {

// Serves hone.v1, health checking and reflection from gRPC's threads, until it is destroyed.
class RpcServer {
 public:
  // `core` must outlive the result.
  static StatusOr<std::unique_ptr<RpcServer>> Start(Core& core, const Endpoint& endpoint);

  virtual ~RpcServer() = default;

  // Serves a connection that the endpoint has accepted.
  virtual void Adopt(UniqueFd connection) = 0;
};

}  // namespace hone
