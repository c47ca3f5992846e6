#pragma once

#include <string>

#include "config/config.h"

namespace hone {

// Where daemon and clients meet: the configured address, or else a socket that follows from the
// store's path. That socket lies in a node-local folder that only this user can enter, which this
// creates; the store may be on a network.
StatusOr<std::string> AddressOf(const Config& config);

}  // namespace hone
