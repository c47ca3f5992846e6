// Files that Hone comes across, and that nobody has named.
#pragma once

#include <filesystem>
#include <string>

#include "base/status.h"

namespace hone {

// Whether it exists, and is this user's or root's. A link counts as itself.
bool IsOurs(const std::filesystem::path& path);

// Fails with kNotFound if there is none, and with kPermissionDenied if another user owns it or can
// write it. Every other failure is bad input.
StatusOr<std::string> ReadFoundFile(const std::filesystem::path& path);

// Whether writing at `path` stays within the folder, whichever links it passes.
bool LiesWithin(const std::filesystem::path& path, const std::filesystem::path& folder);

}  // namespace hone
