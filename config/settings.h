// The one table of settings, which every source goes through.
#pragma once

#include <filesystem>
#include <string_view>
#include <vector>

#include "config/config.h"

namespace hone {

// Sets "section.key" from its text, and notes its origin. A relative path is taken from `base`.
// A project's file can set only what is harmless.
Status Set(Config& config, std::string_view name, std::string_view value,
           const std::filesystem::path& base, const Origin& origin);

// Gives the values of the config's preset to the settings that are at their defaults.
Status ApplyPreset(Config& config);

// False for a setting that takes one value.
bool TakesList(std::string_view name);

// Whether a client obeys it itself or sends it with each request. The rest are the daemon's.
bool IsClients(std::string_view name);

// One of the daemon's settings, with its value as Set reads it.
struct DaemonSetting {
  std::string_view name;
  std::string_view variable;
  std::string value;
  bool secret = false;
};

std::vector<DaemonSetting> DaemonSettings(const Config& config);

// Those of them that this process or its project has chosen.
std::vector<DaemonSetting> ChosenDaemonSettings(const Config& config);

// The "section.key" that a HONE_* variable stands for.
StatusOr<std::string_view> SettingOfVariable(std::string_view variable);
std::string_view VariableOfSetting(std::string_view name);  // The setting must exist.

}  // namespace hone
