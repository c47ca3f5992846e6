// Facts about this machine. Thread-safe.
#pragma once

#include <filesystem>
#include <string>

namespace hone {

std::string HostName();

// The processor's product name.
std::string CpuName();

// Whether the path, or the nearest folder above it that exists, is on a file system that several
// machines mount. SQLite's locks and shared memory do not work between them.
bool IsOnNetwork(std::filesystem::path path);

}  // namespace hone
