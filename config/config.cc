#include "config/config.h"

#include <fmt/format.h>
#include <pwd.h>
#include <toml++/toml.h>
#include <unistd.h>

#include <array>

#include "base/files.h"
#include "base/hash.h"
#include "base/machine.h"
#include "config/settings.h"

namespace hone {
namespace {

namespace fs = std::filesystem;

std::string VariableOr(const Variables& variables, const std::string& name,
                       const std::string& otherwise = "") {
  const auto found = variables.find(name);
  return found == variables.end() || found->second.empty() ? otherwise : found->second;
}

fs::path Home(const Variables& variables) {
  if (const std::string home = VariableOr(variables, "HOME"); !home.empty()) return home;
  passwd entry{};
  passwd* found = nullptr;
  std::array<char, 4096> strings{};
  getpwuid_r(getuid(), &entry, strings.data(), strings.size(), &found);
  return found != nullptr ? found->pw_dir : "/";
}

// The nearest folder, from `start` upwards, that holds `name`.
std::optional<fs::path> FolderWith(const char* name, const fs::path& start) {
  std::error_code ignored;
  for (fs::path folder = start;; folder = folder.parent_path()) {
    if (fs::exists(folder / name, ignored)) return folder;
    if (folder == folder.parent_path()) return std::nullopt;
  }
}

fs::path FindFile(const ConfigSources& sources, const fs::path& directory) {
  const fs::path named =
      sources.file.empty() ? fs::path(VariableOr(sources.variables, "HONE_CONFIG")) : sources.file;
  if (!named.empty()) return directory / named;
  if (const auto project = FolderWith("hone.toml", directory)) return *project / "hone.toml";
  const fs::path users = fs::path(VariableOr(sources.variables, "XDG_CONFIG_HOME",
                                             Home(sources.variables) / ".config")) /
                         "hone/hone.toml";
  std::error_code ignored;
  return fs::exists(users, ignored) ? users : fs::path();
}

StatusOr<std::string> TextOf(const toml::node& node) {
  if (const auto* text = node.as_string()) return text->get();
  if (const auto* flag = node.as_boolean()) return fmt::to_string(flag->get());
  if (const auto* whole = node.as_integer()) return fmt::to_string(whole->get());
  if (const auto* real = node.as_floating_point()) return fmt::format("{:.12f}", real->get());
  if (!node.is_array()) return BadInput("its value must be a string, a number, true or false");
  std::vector<std::string> items;
  for (const toml::node& item : *node.as_array()) {
    HONE_ASSIGN_OR_RETURN(items.emplace_back(), TextOf(item));
  }
  return fmt::format("{}{}{}", '[', fmt::join(items, ","), ']');
}

Status ApplyTable(Config& config, const toml::table& table, const std::string& prefix) {
  for (const auto& [key, node] : table) {
    const std::string name = prefix + std::string(key.str());
    if (node.is_table() && prefix.empty()) {
      HONE_RETURN_IF_ERROR(ApplyTable(config, *node.as_table(), name + "."));
      continue;
    }
    const StatusOr<std::string> text = TextOf(node);
    const std::string line = fmt::format("{}:{}", config.file.string(), node.source().begin.line);
    if (!text.ok()) return Within(line, Within(name, text.status()));
    if (node.is_array() && !TakesList(name))
      return BadInput("{}: {}: its value must be a string, a number, true or false", line, name);
    HONE_RETURN_IF_ERROR(Within(line, Set(config, name, *text, config.file.parent_path(), line)));
  }
  return OkStatus();
}

Status ApplyFile(Config& config) {
  const StatusOr<std::string> text = ReadFile(config.file);
  if (!text.ok()) return BadInput("{}", MessageOf(text.status()));
  try {
    return ApplyTable(config, toml::parse(*text), "");
  } catch (const toml::parse_error& error) {
    return BadInput("{}:{}: {}", config.file.string(), error.source().begin.line,
                    error.description());
  }
}

// What the ranks of one launch have in common. torchrun's id is often just "none".
std::string LaunchersJob(const Variables& variables) {
  const auto get = [&](const char* name) { return VariableOr(variables, name); };
  if (!get("TORCHELASTIC_RUN_ID").empty()) {
    return fmt::format("torchrun {:.100} {:.100}:{:.8}", get("TORCHELASTIC_RUN_ID"),
                       get("MASTER_ADDR"), get("MASTER_PORT"));
  }
  return get("SLURM_JOB_ID").empty()
             ? ""
             : fmt::format("slurm {:.100}.{:.100}", get("SLURM_JOB_ID"), get("SLURM_STEP_ID"));
}

fs::path StorePath(const Config& config, const Variables& variables, const fs::path& directory) {
  const fs::path project = FolderWith("hone.toml", directory)
                               .value_or(FolderWith(".git", directory).value_or(directory));
  const std::string& location = config.cache_location;
  if (location == "local") return project / ".hone/hone.db";
  if (location == "target") return project / "build/hone/hone.db";
  if (location == "global") {
    return directory / VariableOr(variables, "XDG_CACHE_HOME", Home(variables) / ".cache") /
           "hone/hone.db";
  }
  const fs::path path = location;
  std::error_code ignored;
  const bool is_folder =
      fs::exists(path, ignored) ? fs::is_directory(path, ignored) : !path.has_extension();
  return is_folder ? path / "hone.db" : path;
}

// Each node then has a store of its own, and shares through a folder beside the one that was named.
Status KeepStoreOffNetwork(Config& config) {
  if (config.disable_cache || !config.cache_on_network.value_or(IsOnNetwork(config.store)))
    return OkStatus();
  fs::path folder = config.node_folder;
  if (folder.empty()) {
    HONE_ASSIGN_OR_RETURN(folder, PrivateFolder());
  }
  if (config.postgres.empty() && config.fleet_folder.empty())
    config.fleet_folder = config.store.string() + ".shared";
  config.store = folder / fmt::format("{:.16}.db", Hash(config.store.native()));
  return OkStatus();
}

}  // namespace

StatusOr<Config> LoadConfig(const ConfigSources& sources) {
  std::error_code error;
  const fs::path directory =
      sources.directory.empty() ? fs::current_path(error) : sources.directory;
  if (error) return BadInput("cannot find the current folder: {}", error.message());

  Config config;
  if (const std::string job = LaunchersJob(sources.variables); !job.empty())
    HONE_RETURN_IF_ERROR(Set(config, "job.name", job, directory, "the launcher"));
  config.file = FindFile(sources, directory);
  if (!config.file.empty()) HONE_RETURN_IF_ERROR(ApplyFile(config));

  for (const auto& [variable, value] : sources.variables) {
    if (!variable.starts_with("HONE_") || variable == "HONE_CONFIG" || value.empty()) continue;
    HONE_ASSIGN_OR_RETURN(const std::string_view name, SettingOfVariable(variable));
    HONE_RETURN_IF_ERROR(Within(variable, Set(config, name, value, directory, variable)));
  }

  for (const std::string_view setting : sources.settings) {
    const size_t equals = setting.find('=');
    if (equals == std::string_view::npos) return BadInput("'{}' is not section.key=value", setting);
    HONE_RETURN_IF_ERROR(
        Set(config, setting.substr(0, equals), setting.substr(equals + 1), directory, "a flag"));
  }
  HONE_RETURN_IF_ERROR(ApplyPreset(config));
  if (config.level == v1::LEVEL_UNSPECIFIED &&
      config.optimization_level >= Optimization::kPerformance)
    HONE_RETURN_IF_ERROR(Set(config, "tuning.level", "extensive", {}, "gpu.optimization_level"));

  // Every spelling of a store's path must lead to one socket and one lock.
  const fs::path store = StorePath(config, sources.variables, directory);
  config.store = fs::weakly_canonical(store, error);
  if (error) config.store = store;
  if (!config.postgres.empty() && !config.fleet_folder.empty())
    return BadInput("fleet.postgres and fleet.folder are both set; choose one");
  HONE_RETURN_IF_ERROR(KeepStoreOffNetwork(config));
  return config;
}

v1::Numerics NumericsOf(const Config& config) {
  const auto given = [&](std::string_view name) { return config.origins.contains(name); };
  v1::Numerics numerics;
  if (given("gpu.precision_mode")) numerics.set_precision(config.precision_mode);
  if (given("gpu.max_error")) numerics.set_max_error(config.max_error);
  if (given("gpu.enable_mixed_precision"))
    numerics.set_mixed_precision(config.enable_mixed_precision);
  if (given("gpu.enable_tensor_cores")) numerics.set_tensor_cores(config.enable_tensor_cores);
  return numerics;
}

}  // namespace hone
