// The one table of settings, which every source goes through.
#pragma once

#include <filesystem>
#include <string_view>

#include "config/config.h"

namespace hone {

// Sets "section.key" from its text, and notes its origin. A relative path is taken from `base`.
Status Set(Config& config, std::string_view name, std::string_view value,
           const std::filesystem::path& base, const std::string& origin);

// Gives the values of the config's preset to the settings that are at their defaults.
Status ApplyPreset(Config& config);

// False for a setting that takes one value.
bool TakesList(std::string_view name);

// The "section.key" that a HONE_* variable stands for.
StatusOr<std::string_view> SettingOfVariable(std::string_view variable);

}  // namespace hone
