// Files and folders that only their owner can read, whatever the umask.
#pragma once

#include <filesystem>

#include "base/status.h"

namespace hone {

// These make what is missing of the path. What exists keeps the mode that its owner gave it.
Status CreatePrivateFolder(const std::filesystem::path& path);
Status CreatePrivateFile(const std::filesystem::path& path);

}  // namespace hone
