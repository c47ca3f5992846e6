#include "client/cpp/transport/daemon_command.h"

#include <unistd.h>

#include <algorithm>
#include <array>

#include "base/shared_library.h"
#include "config/settings.h"
#include "kernels/launch/gpus.h"

namespace hone::internal {
namespace {

namespace fs = std::filesystem;

constexpr auto kPassedVariables = std::to_array<std::string_view>({
    // The user's own configuration.
    "HOME",
    "XDG_CONFIG_HOME",
    "XDG_CACHE_HOME",
    // Compilers and libraries.
    "PATH",
    "LD_LIBRARY_PATH",
    "CUDA_HOME",
    "CC",
    "CXX",
    // The way to the cards, in a container or under MPS.
    "NVIDIA_DRIVER_CAPABILITIES",
    "CUDA_MPS_PIPE_DIRECTORY",
    // What a sanitized build needs to run.
    "ASAN_OPTIONS",
    "TSAN_OPTIONS",
    "UBSAN_OPTIONS",
});

// Beside this program or this library, or else on PATH.
fs::path FindProgram(const Config& config) {
  if (!config.program.empty()) return config.program;
  for (const fs::path& folder : OwnFolders()) {
    if (access((folder / "honed").c_str(), X_OK) == 0) return folder / "honed";
  }
  return "honed";
}

Variables PassedVariables(const Config& config) {
  const bool for_libpq = config.shapes_daemon && !config.postgres.empty();
  Variables variables = EnvironmentVariables();
  std::erase_if(variables, [&](const auto& variable) {
    return std::ranges::count(kPassedVariables, variable.first) == 0 &&
           std::ranges::count(Enclosure::kVariables, variable.first) == 0 &&
           !(for_libpq && variable.first.starts_with("PG"));
  });
  // cuDNN's best engine is often not its first, and the others mean nothing to another version.
  if (const auto folder = SharedLibrary::FolderOf(kernels::kCudnnFile)) {
    std::string& path = variables["LD_LIBRARY_PATH"];
    path = folder->string() + (path.empty() ? "" : ":" + path);
  }
  return variables;
}

}  // namespace

Command DaemonCommand(const Config& config, const std::string& address) {
  const bool on_network = !config.network_store.empty();
  Command command{.program = FindProgram(config),
                  .arguments = {"honed", "--background", "--on-demand", "--listen", address,
                                "--store", on_network ? config.network_store : config.store},
                  .variables = PassedVariables(config),
                  .descriptors = {}};
  const auto set = [&](std::string_view name, const auto& value) {
    command.arguments.insert(command.arguments.end(), {"--set", fmt::format("{}={}", name, value)});
  };
  set("cache.disable_cache", config.disable_cache);
  set("cache.on_network", on_network);
  if (on_network) set("cache.node_folder", config.store.parent_path().string());
  if (!config.shapes_daemon) return command;

  for (const DaemonSetting& setting : ChosenDaemonSettings(config)) {
    if (setting.secret && !setting.value.empty()) {  // Every user can read the arguments.
      command.variables[std::string(setting.variable)] = setting.value;
    } else {
      set(setting.name, setting.value);
    }
  }
  return command;
}

}  // namespace hone::internal
