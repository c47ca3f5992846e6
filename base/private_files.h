// Files and folders that only their owner can read, whatever the umask.
#pragma once

#include <filesystem>

#include "base/status.h"

namespace hone {

// These make what is missing of the path. What exists keeps the mode that its owner gave it.
Status CreatePrivateFolder(const std::filesystem::path& path);
Status CreatePrivateFile(const std::filesystem::path& path);

// Where one user's processes meet on this machine: /tmp/hone-UID, which this creates. If somebody
// else has that name, it is /tmp/hone-UID.1, and so on. The answer stays the same for as long as
// its folder exists.
StatusOr<std::filesystem::path> PrivateFolder();

// Whether it is this user's folder, and nobody else can enter it. A link is none.
bool IsPrivateFolder(const std::filesystem::path& path);

}  // namespace hone
