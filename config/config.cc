#include "config/config.h"

#include <fmt/format.h>
#include <pwd.h>
#include <toml++/toml.h>
#include <unistd.h>

#include <algorithm>
#include <array>

#include "base/files.h"
#include "base/hash.h"
#include "base/machine.h"
#include "base/private_files.h"
#include "config/found_file.h"
#include "config/settings.h"

namespace hone {
namespace {

namespace fs = std::filesystem;
using Reader = ConfigSources::Reader;

constexpr const char* kSystemsFile = "/etc/hone/hone.toml";

struct SettingsFile {
  fs::path path;
  std::string text;
  Origin::Kind kind = Origin::kStanding;
};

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

// The XDG specification has a relative path count as none.
fs::path UsersFolder(const Variables& variables, const char* variable, const char* in_home) {
  const fs::path folder = VariableOr(variables, variable);
  return (folder.is_absolute() ? folder : Home(variables) / in_home) / "hone";
}

fs::path UsersFile(const Variables& variables) {
  return UsersFolder(variables, "XDG_CONFIG_HOME", ".config") / "hone.toml";
}

// From `start` to the root.
std::vector<fs::path> FoldersUpFrom(const fs::path& start) {
  std::vector<fs::path> folders = {start};
  while (folders.back().has_relative_path()) folders.push_back(folders.back().parent_path());
  return folders;
}

// An error for another user's file would let them stop this user's programs.
StatusOr<std::optional<SettingsFile>> FileAt(const fs::path& path, Origin::Kind kind,
                                             Config& config) {
  StatusOr<std::string> text = ReadFoundFile(path);
  if (text.ok()) return SettingsFile{path, *std::move(text), kind};
  if (absl::IsInvalidArgument(text.status())) return text.status();
  if (!absl::IsNotFound(text.status())) config.warnings.push_back(MessageOf(text.status()));
  return std::nullopt;
}

StatusOr<std::optional<SettingsFile>> ProjectsFile(const Variables& variables,
                                                   const fs::path& directory, Config& config) {
  for (const fs::path& folder : FoldersUpFrom(directory)) {
    const fs::path path = folder / "hone.toml";
    std::error_code ignored;
    if (path == kSystemsFile || fs::equivalent(path, UsersFile(variables), ignored)) continue;
    auto file = FileAt(path, Origin::kProject, config);
    if (!file.ok() || *file) return file;
  }
  return std::nullopt;
}

fs::path RepositoryOr(const fs::path& directory) {
  for (const fs::path& folder : FoldersUpFrom(directory)) {
    if (IsOurs(folder / ".git")) return folder;
  }
  return directory;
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

Status ApplyTable(Config& config, const SettingsFile& file, Reader reader, const toml::table& table,
                  const std::string& prefix) {
  for (const auto& [key, node] : table) {
    const std::string name = prefix + std::string(key.str());
    if (node.is_table() && prefix.empty()) {
      HONE_RETURN_IF_ERROR(ApplyTable(config, file, reader, *node.as_table(), name + "."));
      continue;
    }
    const StatusOr<std::string> text = TextOf(node);
    const std::string line = fmt::format("{}:{}", file.path.string(), node.source().begin.line);
    if (!text.ok()) return Within(line, Within(name, text.status()));
    if (node.is_array() && !TakesList(name))
      return BadInput("{}: {}: its value must be a string, a number, true or false", line, name);
    Config left_to_requests;
    const bool applies = reader == Reader::kClient || file.kind != Origin::kProject ||
                         !IsClients(name) || name == "cache.location";
    HONE_RETURN_IF_ERROR(Within(line, Set(applies ? config : left_to_requests, name, *text,
                                          file.path.parent_path(), {file.kind, line})));
  }
  return OkStatus();
}

Status ApplyFile(Config& config, const SettingsFile& file, Reader reader = Reader::kClient) {
  try {
    return ApplyTable(config, file, reader, toml::parse(file.text), "");
  } catch (const toml::parse_error& error) {
    return BadInput("{}:{}: {}", file.path.string(), error.source().begin.line,
                    error.description());
  }
}

Status ApplyStandingFiles(Config& config, const Variables& variables) {
  for (const fs::path& path : {fs::path(kSystemsFile), UsersFile(variables)}) {
    HONE_ASSIGN_OR_RETURN(const auto file, FileAt(path, Origin::kStanding, config));
    if (file) HONE_RETURN_IF_ERROR(ApplyFile(config, *file));
  }
  Hasher settings;
  for (const DaemonSetting& setting : DaemonSettings(config)) settings.Add(setting.value);
  config.standing = {Hash(UsersFile(variables).native()).substr(0, 8),
                     settings.Finish().substr(0, 8)};
  return OkStatus();
}

// For each service, such as hone-postgres, Kubernetes sets HONE_POSTGRES_SERVICE_HOST and others
// whose names go on with _SERVICE_ or _PORT.
bool IsServiceLink(const std::string& variable, const Variables& variables) {
  return std::ranges::any_of(std::array{"_SERVICE_", "_PORT"}, [&](const char* rest) {
    const size_t end = variable.rfind(rest);
    return end != std::string::npos &&
           (variables.contains(variable.substr(0, end) + "_SERVICE_HOST") ||
            IsServiceLink(variable.substr(0, end), variables));
  });
}

Status ApplyVariablesAndFlags(Config& config, const ConfigSources& sources,
                              const fs::path& directory) {
  for (const auto& [variable, value] : sources.variables) {
    if (!variable.starts_with("HONE_") || variable == "HONE_CONFIG" || value.empty() ||
        IsServiceLink(variable, sources.variables))
      continue;
    HONE_ASSIGN_OR_RETURN(const std::string_view name, SettingOfVariable(variable));
    HONE_RETURN_IF_ERROR(
        Within(variable, Set(config, name, value, directory, {Origin::kProcess, variable})));
  }
  for (const std::string_view setting : sources.settings) {
    const size_t equals = setting.find('=');
    if (equals == std::string_view::npos) return BadInput("'{}' is not section.key=value", setting);
    HONE_RETURN_IF_ERROR(Set(config, setting.substr(0, equals), setting.substr(equals + 1),
                             directory, {Origin::kProcess, "a flag"}));
  }
  return OkStatus();
}

Status ApplyImplied(Config& config) {
  HONE_RETURN_IF_ERROR(ApplyPreset(config));
  if (config.level != v1::LEVEL_UNSPECIFIED ||
      config.optimization_level < Optimization::kPerformance)
    return OkStatus();
  constexpr const char* kCause = "gpu.optimization_level";
  return Set(config, "tuning.level", "extensive", {}, {config.origins.at(kCause).kind, kCause});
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

// Slurm may give each task cards of its own, and so a daemon of its own.
bool IsLaunchLocal(const Variables& variables) {
  const auto get = [&](const char* name) { return VariableOr(variables, name, "1"); };
  return VariableOr(variables, "TORCHELASTIC_RUN_ID").empty()
             ? get("SLURM_STEP_NUM_TASKS") == "1"
             : get("WORLD_SIZE") == get("LOCAL_WORLD_SIZE");
}

fs::path StoreAt(const std::string& location, const Variables& variables, const fs::path& project) {
  if (location == "local") return project / ".hone/hone.db";
  if (location == "target") return project / "build/hone/hone.db";
  if (location == "global") return UsersFolder(variables, "XDG_CACHE_HOME", ".cache") / "hone.db";
  const fs::path path = location;
  std::error_code ignored;
  const bool is_folder =
      fs::exists(path, ignored) ? fs::is_directory(path, ignored) : !path.has_extension();
  return is_folder ? path / "hone.db" : path;
}

// Every spelling of a store's path must lead to one socket and one lock.
fs::path StoreOf(const Config& config, const Variables& variables, const fs::path& project) {
  const fs::path store = fs::absolute(StoreAt(config.cache_location, variables, project));
  std::error_code error;
  const fs::path real = fs::weakly_canonical(store, error);
  return error ? store : real;
}

Status CheckProjectsPaths(const Config& config, const fs::path& project) {
  const auto check = [&](const char* name, const fs::path& path) {
    const auto origin = config.origins.find(name);
    if (origin == config.origins.end() || origin->second.kind != Origin::kProject ||
        LiesWithin(path, project))
      return OkStatus();
    return BadInput(
        "{}: {} leads out of the project, by way of {}; if you trust this file, name it in "
        "HONE_CONFIG",
        origin->second.place, name, path.string());
  };
  if (config.cache_location != "global") {
    HONE_RETURN_IF_ERROR(check("cache.location", config.store));
    HONE_RETURN_IF_ERROR(check("cache.location", SharedFolderOf(config.store)));
  }
  const fs::path log = config.log_destination;
  if (!log.is_absolute()) return OkStatus();
  HONE_RETURN_IF_ERROR(check("log.destination", log));
  const auto origin = config.origins.find("log.destination");
  std::error_code ignored;
  if (origin->second.kind != Origin::kProject ||
      fs::weakly_canonical(log, ignored).extension() == ".log")
    return OkStatus();
  return BadInput(
      "{}: log.destination must end in .log, or it might spoil a file of the project; if you trust "
      "this file, name it in HONE_CONFIG",
      origin->second.place);
}

// Whether it is the daemon that a process of this user gets if it sets nothing.
bool IsUsualDaemon(const Config& config, const Config& standing, const Variables& variables) {
  const bool by_project = standing.cache_location == "local" || standing.cache_location == "target";
  return !by_project && config.disable_cache == standing.disable_cache &&
         config.store == StoreOf(standing, variables, {});
}

// Fails if the project's file has a setting for a daemon that is not the project's own.
Status CheckProjectsReach(const Config& config, const fs::path& project, bool usual_daemon) {
  for (const auto& [name, origin] : config.origins) {
    if (origin.kind != Origin::kProject || IsClients(name)) continue;
    if (!usual_daemon && (config.disable_cache || LiesWithin(config.store, project))) break;
    return BadInput(
        "{}: {} would apply to all who use {}; set cache.location to \"local\", or name this file "
        "with --config",
        origin.place, name, config.store.string());
  }
  return OkStatus();
}

// Each node then has a store of its own, and shares through a folder beside the one that was named.
Status KeepStoreOffNetwork(Config& config) {
  if (config.disable_cache || !config.cache_on_network.value_or(!IsOnLocalDisk(config.store)))
    return OkStatus();
  fs::path folder = config.node_folder;
  if (folder.empty()) {
    HONE_ASSIGN_OR_RETURN(folder, PrivateFolder());
  }
  config.network_store = config.store;
  config.store = folder / fmt::format("{:.16}.db", Hash(config.store.native()));
  if (!config.postgres.empty() || !config.fleet_folder.empty()) return OkStatus();
  return Set(config, "fleet.folder", SharedFolderOf(config.network_store).native(), {},
             {Origin::kStanding, "the store's being on a network"});
}

}  // namespace

StatusOr<Config> LoadConfig(const ConfigSources& sources) {
  std::error_code error;
  const fs::path directory =
      sources.directory.empty() ? fs::current_path(error) : sources.directory;
  if (error) return BadInput("cannot find the current folder: {}", error.message());
  const Variables& variables = sources.variables;

  Config config;
  config.enclosure = Enclosure::Of(variables);
  const std::string job = LaunchersJob(variables);
  if (!job.empty())
    HONE_RETURN_IF_ERROR(Set(config, "job.name", job, {}, {Origin::kProcess, "the launcher"}));
  HONE_RETURN_IF_ERROR(ApplyStandingFiles(config, variables));
  const Config standing = config;

  std::optional<SettingsFile> file;
  if (sources.reader != Reader::kStartedDaemon) {
    HONE_ASSIGN_OR_RETURN(file, ProjectsFile(variables, directory, config));
  }
  const fs::path project = file ? file->path.parent_path() : RepositoryOr(directory);
  const fs::path named =
      sources.file.empty() ? fs::path(VariableOr(variables, "HONE_CONFIG")) : sources.file;
  if (!named.empty()) {
    const StatusOr<std::string> text = ReadFile(directory / named);
    if (!text.ok()) return BadInput("{}", MessageOf(text.status()));
    file = SettingsFile{directory / named, *text, Origin::kProcess};
    config.warnings = standing.warnings;  // No project's file is missed.
  }
  if (file) {
    config.file = file->path;
    HONE_RETURN_IF_ERROR(ApplyFile(config, *file, sources.reader));
  }
  HONE_RETURN_IF_ERROR(ApplyVariablesAndFlags(config, sources, directory));
  HONE_RETURN_IF_ERROR(ApplyImplied(config));
  config.job_is_local = !job.empty() && config.job == job && IsLaunchLocal(variables);
  if (!config.postgres.empty() && !config.fleet_folder.empty())
    return BadInput("fleet.postgres and fleet.folder are both set; choose one");

  config.store = StoreOf(config, variables, project);
  HONE_RETURN_IF_ERROR(CheckProjectsPaths(config, project));
  const bool usual_daemon = IsUsualDaemon(config, standing, variables);
  const Status reach = CheckProjectsReach(config, project, usual_daemon);
  // A client goes on, since its daemon may have those values already.
  if (sources.reader != Reader::kClient) HONE_RETURN_IF_ERROR(reach);
  config.shapes_daemon = !usual_daemon && reach.ok();
  HONE_RETURN_IF_ERROR(KeepStoreOffNetwork(config));
  return config;
}

StatusOr<Config> LoadStandingConfig(const Variables& variables) {
  Config config;
  HONE_RETURN_IF_ERROR(ApplyStandingFiles(config, variables));
  HONE_RETURN_IF_ERROR(ApplyImplied(config));
  return config;
}

fs::path SharedFolderOf(const fs::path& store) { return store.string() + ".shared"; }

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
