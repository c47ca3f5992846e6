// Where one user's processes meet on this machine. Thread-safe.
#pragma once

#include <filesystem>

#include "base/status.h"

namespace hone {

// /tmp/hone-UID, which this creates. If somebody else has that name, it is /tmp/hone-UID.1, and so
// on. The answer stays the same for as long as its folder exists.
StatusOr<std::filesystem::path> PrivateFolder();

// Whether it is this user's folder, and nobody else can enter it. A link is none.
bool IsPrivateFolder(const std::filesystem::path& path);

}  // namespace hone
