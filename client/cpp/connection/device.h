#pragma once

#include "client/cpp/connection/connection.h"

namespace hone::internal {

// The device that "cpu", "gpu", "gpu:N" or a UUID means to this process. Empty text means its first
// GPU if it has one, else the CPU.
StatusOr<v1::DeviceSelector> DeviceNamed(const std::string& text, const Connection& daemon);

}  // namespace hone::internal
