// Settings from hone.toml, then HONE_* variables, then flags; a later source wins.
#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "base/numbers.h"
#include "base/process.h"
#include "hone/v1/verdict.pb.h"

namespace hone {

enum class LogDetail { kDisabled, kMinimal, kFull };
enum class LogFormat { kText, kJson };
enum class Confining { kOff, kAvailable, kRequired };

// Each may do all that those before it may.
enum class Role { kNone, kRead, kTune, kSubmit, kAdmin };
std::string_view RoleName(Role role);
StatusOr<Role> ParseRole(std::string_view name);

// docs/configuration.md describes each setting. Paths are absolute.
struct Config {
  v1::Level level = v1::LEVEL_UNSPECIFIED;  // For a client, the daemon's; for a daemon, balanced.
  v1::Objective objective = v1::OBJECTIVE_UNSPECIFIED;
  Seconds trial_timeout{60};     // One run. Long enough for a large product on one CPU thread.
  Seconds compile_timeout{120};  // A kernel takes about a second on an idle machine.
  Seconds lease_timeout{10};     // Far above the pauses of a loaded machine.
  int64_t compilers = 0;         // Zero for one on each CPU thread.
  std::string compiler_options;
  int64_t memory_limit_mib = 0;       // Zero for none.
  int64_t memory_reserve_mib = 1024;  // Room for an application's next few allocations.
  double background_share = 0.02;
  bool allow_exclusive = false;
  bool frozen = false;

  Confining confine = Confining::kAvailable;
  std::vector<std::string> readable;
  int64_t compile_memory_mib = 4096;  // Of address space.
  bool allow_host_code = false;

  LogDetail log_detail = LogDetail::kMinimal;
  std::string log_destination = "stderr";  // Or "stdout", or a path.
  LogFormat log_format = LogFormat::kText;
  std::string metrics_address;  // Empty for none.
  int64_t dashboard_port = 0;   // Zero for none.

  std::string cache_location = "global";  // Or "local", "target", or a path.
  bool disable_cache = false;
  int64_t max_cache_mib = 8192;          // Some 100,000 tunes.
  std::optional<bool> cache_on_network;  // Absent to find out.
  std::filesystem::path node_folder;     // Empty for the user's private one.

  std::string postgres;  // A secret, since it may hold a password.
  std::filesystem::path fleet_folder;
  Seconds fleet_poll{5};

  std::string address;            // Empty for the store's own socket.
  std::filesystem::path program;  // The honed that a client starts; empty to look for it.
  Seconds worker_idle{60};        // A context takes 0.2 s to make, and 500 MiB to keep.
  Seconds idle_exit{1800};        // For a daemon in the background.
  int64_t max_execute_mib = 16384;
  int64_t max_resident_mib = 16384;
  int64_t max_merged_rows = 256;    // A search of more is bound by arithmetic.
  int64_t max_queued_tunes = 4096;  // Hours of work.

  std::string group;  // Empty for none.
  Role group_role = Role::kSubmit;
  std::filesystem::path users, certificate, key, client_authority;
  bool insecure = false;
  int64_t max_user_calls = 1024;  // Each holds a thread.
  int64_t max_user_tunes = 1024;

  std::string token;  // A secret.
  std::filesystem::path token_file, authority, client_certificate, client_key;
  std::filesystem::path bundle;

  std::string job;         // Empty for none.
  Seconds job_linger{60};  // Covers a rank that starts after another has ended.

  std::filesystem::path file;   // The hone.toml that was read, if any.
  std::filesystem::path store;  // Where cache_location leads, or its node-local stand-in.
};

struct ConfigSources {
  // If empty: HONE_CONFIG, else the nearest hone.toml, else the user's.
  std::filesystem::path file;
  std::vector<std::string> settings;  // Each "section.key=value".
  Variables variables = EnvironmentVariables();
  std::filesystem::path directory;  // Where the search starts; empty for the current one.
};

// An unknown or invalid setting fails with kInvalidArgument, naming it and its source.
StatusOr<Config> LoadConfig(const ConfigSources& sources = {});

}  // namespace hone
