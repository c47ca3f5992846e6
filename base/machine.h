// Facts about this machine. Thread-safe.
#pragma once

#include <filesystem>
#include <string>

namespace hone {

std::string HostName();

// The processor's product name.
std::string CpuName();

// The instructions that it has, as Linux lists them. One name can stand for chips that differ here.
std::string CpuFeatures();

// Whether the path, or the nearest folder above it that exists, is on a file system that only one
// machine can mount. SQLite's locks and shared memory do not work between several. FUSE and other
// kinds that may be either do not count.
bool IsOnLocalDisk(std::filesystem::path path);

}  // namespace hone
