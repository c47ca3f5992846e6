// How a client proves itself over TCP, and checks the daemon.
#pragma once

#include <grpcpp/security/credentials.h>

#include "config/config.h"

namespace hone::internal {

struct ClientCredentials {
  std::shared_ptr<grpc::ChannelCredentials> channel;
  std::string token;  // Empty if none is to be sent.
};

// A Unix socket needs none. It reads the files that the settings name.
StatusOr<ClientCredentials> CredentialsFor(const Config& config, const std::string& address);

}  // namespace hone::internal
