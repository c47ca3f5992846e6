// Files that settings name, and whose content no message may repeat.
#pragma once

#include <filesystem>
#include <string>

#include "base/status.h"

namespace hone {

// Failing to read it is bad input, and names the setting.
StatusOr<std::string> ReadSettingsFile(const char* setting, const std::filesystem::path& path);

// The same for a certificate or a key. An empty path gives empty text.
StatusOr<std::string> ReadPem(const char* setting, const std::filesystem::path& path);

}  // namespace hone
