#pragma once

#include <string>

#include "config/config.h"

namespace hone {

// Where daemon and clients meet: the configured address, or else the store's socket.
StatusOr<std::string> AddressOf(const Config& config);

// It follows from the store's path, and lies in a folder that only this user can enter.
StatusOr<std::string> SocketOfStore(const Config& config);

}  // namespace hone
