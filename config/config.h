// Settings from the system's hone.toml, the user's and the project's, then HONE_* variables, then
// flags; a later source wins.
#pragma once

#include <filesystem>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "base/numbers.h"
#include "base/process.h"
#include "config/enclosure.h"
#include "hone/v1/verdict.pb.h"

namespace hone {

enum class LogDetail { kDisabled, kMinimal, kFull };
enum class LogFormat { kText, kJson };
enum class Confining { kOff, kAvailable, kRequired };
enum class Preset { kNone, kHighPerformance, kMemoryOptimized, kDebug };
enum class Optimization { kDebug, kBalanced, kPerformance, kExtreme };

// Each may do all that those before it may.
enum class Role { kNone, kRead, kTune, kSubmit, kAdmin };
std::string_view RoleName(Role role);
StatusOr<Role> ParseRole(std::string_view name);

// Where a setting's value came from.
struct Origin {
  enum Kind {
    kStanding,  // The system's file or the user's, which all of the user's processes read.
    kProject,   // The nearest hone.toml, which was only found: it may be a stranger's work.
    kProcess,   // A variable, a flag, or a file that one of them names.
  };
  Kind kind = kProcess;
  std::string place;  // For people: a file's line, say.
};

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
  double background_memory_share = 0.04;  // 3 GB of an H100: enough for a vocabulary's product.
  bool allow_exclusive = false;
  bool frozen = false;
  bool accept_stale = false;

  Preset preset = Preset::kNone;
  std::vector<std::string> gpus;  // Empty for all. Like the next two, ordinals or UUIDs.
  std::string device_id = "0";
  std::vector<std::string> preferred_gpu_ids = {"0"};
  bool enable_multi_gpu = false;
  bool enable_peer_access = false;
  int64_t stream_count = 4;
  bool enable_async_execution = true;
  int64_t batch_size = 1024;
  bool dynamic_batch_sizing = true;
  int64_t memory_pool_size = 1 << 30;  // In bytes.
  bool enable_unified_memory = false;
  bool enable_memory_compression = false;
  int64_t kernel_cache_size = 100;
  Optimization optimization_level = Optimization::kBalanced;
  v1::Precision precision_mode = v1::PRECISION_FP32;
  double max_error = 1e-3;  // Admits f16, and seldom i8.
  bool enable_mixed_precision = true;
  bool enable_tensor_cores = true;

  bool profiling = true;
  int64_t sample_every = 101;  // A prime, so that it is not always the same layer of a model.
  Seconds report_every{1};
  double live_weight = 0.1;
  int64_t live_history = 10'000;
  int64_t hot_calls = 1000;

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

  std::string job;            // Empty for none.
  bool job_is_local = false;  // Its launcher says that all ranks share this process's daemon.
  Seconds job_linger{60};     // Covers a rank that starts after another has ended.

  std::filesystem::path file;           // The one that was named, or else the project's, if any.
  std::filesystem::path store;          // Where cache_location leads, or its node-local stand-in.
  std::filesystem::path network_store;  // What `store` stands in for, if anything.

  Enclosure enclosure;

  // Whether a daemon that this client starts takes its settings. That of the user's usual store
  // takes nobody's, and a project's file shapes only a daemon whose store is in the project.
  bool shapes_daemon = false;

  // Digests of the user's file's path, and of what that and the system's set for the daemon.
  struct Standing {
    std::string path;
    std::string settings;
  } standing;

  // Where each setting that is not at its default came from, by its name.
  std::map<std::string, Origin, std::less<>> origins;
  std::vector<std::string> warnings;  // Of files that were found, and not safe to read.
};

struct ConfigSources {
  enum class Reader {
    kClient,
    kDaemon,         // It leaves a project's level, precision and so on to that project's requests.
    kStartedDaemon,  // By a client. It reads no project's file.
  };

  // If empty: HONE_CONFIG, else the nearest hone.toml.
  std::filesystem::path file;
  std::vector<std::string> settings;  // Each "section.key=value".
  Variables variables = EnvironmentVariables();
  std::filesystem::path directory;  // Where the search starts; empty for the current one.
  Reader reader = Reader::kClient;
};

// An unknown or invalid setting fails with kInvalidArgument, naming it and its source. So does one
// that a project's file may not set.
StatusOr<Config> LoadConfig(const ConfigSources& sources = {});

// Only what the system's file and the user's say. Its `store` is empty.
StatusOr<Config> LoadStandingConfig(const Variables& variables = EnvironmentVariables());

// Beside a store: the fleet's folder of those who stand in for it.
std::filesystem::path SharedFolderOf(const std::filesystem::path& store);

// The settings of [gpu] that concern arithmetic, as far as any source gives them.
v1::Numerics NumericsOf(const Config& config);

// A line for each setting, with its value and where that came from. Secrets are left out.
std::string ConfigText(const Config& config);

}  // namespace hone
