#include "config/settings.h"

#include <absl/strings/str_replace.h>
#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <ranges>

#include "config/values.h"
#include "tuning/problem/names.h"

namespace hone {
namespace setting {
namespace {

template <typename Enum>
constexpr std::array<std::string_view, 0> kWords;
template <>
constexpr auto kWords<LogDetail> = std::to_array<std::string_view>({"disabled", "minimal", "full"});
template <>
constexpr auto kWords<LogFormat> = std::to_array<std::string_view>({"text", "json"});
template <>
constexpr auto kWords<Confining> =
    std::to_array<std::string_view>({"off", "available", "required"});
template <>
constexpr auto kWords<Role> =
    std::to_array<std::string_view>({"none", "read", "tune", "submit", "admin"});
template <>
constexpr auto kWords<Preset> =
    std::to_array<std::string_view>({"none", "high_performance", "memory_optimized", "debug"});
template <>
constexpr auto kWords<Optimization> =
    std::to_array<std::string_view>({"debug", "balanced", "performance", "extreme"});

// The API's enumerations have their names already.
template <typename Enum>
StatusOr<Enum> Word(const Value& value) {
  if constexpr (kWords<Enum>.empty()) {
    return ParseName<Enum>(value.text);
  } else {
    HONE_ASSIGN_OR_RETURN(const size_t place, PlaceAmong(value, kWords<Enum>));
    return static_cast<Enum>(place);
  }
}

std::string Shown(const std::string& text) { return fmt::format("{:?}", text); }
std::string Shown(const std::filesystem::path& path) { return Shown(path.string()); }
std::string Shown(Seconds time) { return fmt::format("\"{:g}s\"", time.count()); }
std::string Shown(std::optional<bool> flag) { return flag ? fmt::to_string(*flag) : "\"\""; }

std::string Shown(const std::vector<std::string>& texts) {
  std::string list;
  for (const std::string& text : texts) list += (list.empty() ? "" : ", ") + Shown(text);
  return "[" + list + "]";
}

template <typename T>
  requires std::is_scalar_v<T>
std::string Shown(T value) {
  if constexpr (!std::is_enum_v<T>) {
    return fmt::to_string(value);
  } else if constexpr (kWords<T>.empty()) {
    return Shown(value == 0 ? std::string() : NameOf(value));
  } else {
    return Shown(std::string(kWords<T>.at(static_cast<size_t>(value))));
  }
}

// A value as its parser takes it. A list has `between` between its items.
template <typename T>
std::string Plain(const T& value, const char* between) {
  if constexpr (std::is_same_v<T, std::vector<std::string>>) {
    return fmt::to_string(fmt::join(value, between));
  } else if constexpr (std::is_convertible_v<T, std::string>) {
    return value;
  } else if constexpr (std::is_same_v<T, Seconds>) {
    return fmt::format("{:.9f}", value.count());
  } else {
    return absl::StrReplaceAll(Shown(value), {{"\"", ""}});
  }
}

// Unless its row says otherwise, a setting is the daemon's, and no project's file may set it.
constexpr int kClients = 1;
// It names no program, address, credential or other machine, and loosens no protection.
constexpr int kHarmless = 2;

struct Setting {
  std::string_view name;
  std::string_view variable;
  Status (*set)(Config&, const Value&);
  std::string (*show)(const Config&);
  std::string (*plain)(const Config&);
  bool takes_list;
  bool secret;
  bool clients;
  bool harmless;
};

template <auto kParse, auto kOther>
constexpr bool kIs = false;
template <auto kParse>
constexpr bool kIs<kParse, kParse> = true;

template <auto kField, auto kParse>
constexpr Setting Row(std::string_view name, std::string_view variable, int traits = 0) {
  const auto set = [](Config& config, const Value& value) {
    HONE_ASSIGN_OR_RETURN(config.*kField, kParse(value));
    return OkStatus();
  };
  const auto show = [](const Config& config) {
    if constexpr (kIs<kParse, Secret>) {
      return Shown(std::string((config.*kField).empty() ? "" : "(hidden)"));
    } else {
      return Shown(config.*kField);
    }
  };
  const auto plain = [](const Config& config) {
    return Plain(config.*kField, kIs<kParse, Paths> ? ":" : ",");
  };
  return {.name = name,
          .variable = variable,
          .set = set,
          .show = show,
          .plain = plain,
          .takes_list = kIs<kParse, Cards>,
          .secret = kIs<kParse, Secret>,
          .clients = (traits & kClients) != 0,
          .harmless = (traits & kHarmless) != 0};
}

template <auto kField>
constexpr Setting Choice(std::string_view name, std::string_view variable, int traits = 0) {
  return Row<kField, Word<std::remove_cvref_t<decltype(Config().*kField)>>>(name, variable, traits);
}

constexpr std::array kSettings = {
    Choice<&Config::level>("tuning.level", "HONE_LEVEL", kClients | kHarmless),
    Choice<&Config::objective>("tuning.objective", "HONE_OBJECTIVE", kClients | kHarmless),
    Row<&Config::trial_timeout, Duration>("tuning.trial_timeout", "HONE_TRIAL_TIMEOUT", kHarmless),
    Row<&Config::compile_timeout, Duration>("tuning.compile_timeout", "HONE_COMPILE_TIMEOUT",
                                            kHarmless),
    Row<&Config::lease_timeout, Duration>("tuning.lease_timeout", "HONE_LEASE_TIMEOUT", kHarmless),
    Row<&Config::compilers, Count<1024>>("tuning.compilers", "HONE_COMPILERS", kHarmless),
    Row<&Config::compiler_options, Text>("tuning.compiler_options", "HONE_COMPILER_OPTIONS"),
    Row<&Config::memory_limit_mib, Count<1 << 30>>("tuning.memory_limit_mib",
                                                   "HONE_MEMORY_LIMIT_MIB", kHarmless),
    Row<&Config::memory_reserve_mib, Count<1 << 30, 0>>("tuning.memory_reserve_mib",
                                                        "HONE_MEMORY_RESERVE_MIB", kHarmless),
    Row<&Config::background_share, Share>("tuning.background_share", "HONE_BACKGROUND_SHARE",
                                          kHarmless),
    Row<&Config::background_memory_share, Share>("tuning.background_memory_share",
                                                 "HONE_BACKGROUND_MEMORY_SHARE", kHarmless),
    Row<&Config::allow_exclusive, Boolean>("tuning.allow_exclusive", "HONE_ALLOW_EXCLUSIVE"),
    Row<&Config::frozen, Boolean>("tuning.frozen", "HONE_FROZEN", kHarmless),
    Row<&Config::accept_stale, Boolean>("tuning.accept_stale", "HONE_ACCEPT_STALE",
                                        kClients | kHarmless),
    Choice<&Config::preset>("gpu.preset", "HONE_GPU_PRESET", kHarmless),
    Row<&Config::gpus, Cards>("gpu.devices", "HONE_GPU_DEVICES", kHarmless),
    Row<&Config::device_id, Card>("gpu.device_id", "HONE_GPU_DEVICE_ID", kHarmless),
    Row<&Config::enable_multi_gpu, Boolean>("gpu.enable_multi_gpu", "HONE_GPU_ENABLE_MULTI_GPU",
                                            kHarmless),
    Row<&Config::preferred_gpu_ids, Cards>("gpu.preferred_gpu_ids", "HONE_GPU_PREFERRED_GPU_IDS",
                                           kHarmless),
    Row<&Config::enable_peer_access, Boolean>("gpu.enable_peer_access",
                                              "HONE_GPU_ENABLE_PEER_ACCESS", kHarmless),
    Row<&Config::stream_count, Count<64>>("gpu.stream_count", "HONE_GPU_STREAM_COUNT", kHarmless),
    Row<&Config::enable_async_execution, Boolean>("gpu.enable_async_execution",
                                                  "HONE_GPU_ENABLE_ASYNC_EXECUTION", kHarmless),
    Row<&Config::batch_size, Count<1 << 30>>("gpu.batch_size", "HONE_GPU_BATCH_SIZE", kHarmless),
    Row<&Config::dynamic_batch_sizing, Boolean>("gpu.dynamic_batch_sizing",
                                                "HONE_GPU_DYNAMIC_BATCH_SIZING", kHarmless),
    Row<&Config::memory_pool_size, Bytes>("gpu.memory_pool_size", "HONE_GPU_MEMORY_POOL_SIZE",
                                          kHarmless),
    Row<&Config::enable_unified_memory, Boolean>("gpu.enable_unified_memory",
                                                 "HONE_GPU_ENABLE_UNIFIED_MEMORY", kHarmless),
    Row<&Config::enable_memory_compression, Boolean>(
        "gpu.enable_memory_compression", "HONE_GPU_ENABLE_MEMORY_COMPRESSION", kHarmless),
    Row<&Config::kernel_cache_size, Count<1 << 20>>("gpu.kernel_cache_size",
                                                    "HONE_GPU_KERNEL_CACHE_SIZE", kHarmless),
    Choice<&Config::optimization_level>("gpu.optimization_level", "HONE_GPU_OPTIMIZATION_LEVEL",
                                        kHarmless),
    Choice<&Config::precision_mode>("gpu.precision_mode", "HONE_GPU_PRECISION_MODE",
                                    kClients | kHarmless),
    Row<&Config::max_error, Share>("gpu.max_error", "HONE_GPU_MAX_ERROR", kClients | kHarmless),
    Row<&Config::enable_mixed_precision, Boolean>(
        "gpu.enable_mixed_precision", "HONE_GPU_ENABLE_MIXED_PRECISION", kClients | kHarmless),
    Row<&Config::enable_tensor_cores, Boolean>(
        "gpu.enable_tensor_cores", "HONE_GPU_ENABLE_TENSOR_CORES", kClients | kHarmless),
    Row<&Config::profiling, Boolean>("live.profiling", "HONE_LIVE_PROFILING", kClients | kHarmless),
    Row<&Config::sample_every, Count<1 << 30>>("live.sample_every", "HONE_LIVE_SAMPLE_EVERY",
                                               kClients | kHarmless),
    Row<&Config::report_every, Duration>("live.report_every", "HONE_LIVE_REPORT_EVERY",
                                         kClients | kHarmless),
    Row<&Config::live_weight, Share>("live.weight", "HONE_LIVE_WEIGHT", kHarmless),
    Row<&Config::live_history, Count<100'000>>("live.history", "HONE_LIVE_HISTORY", kHarmless),
    Row<&Config::hot_calls, Count<1 << 30>>("live.hot_calls", "HONE_LIVE_HOT_CALLS", kHarmless),
    Choice<&Config::confine>("source.confine", "HONE_CONFINE"),
    Row<&Config::readable, Paths>("source.readable", "HONE_READABLE"),
    Row<&Config::compile_memory_mib, Count<1 << 30, 512>>("source.compile_memory_mib",
                                                          "HONE_COMPILE_MEMORY_MIB"),
    Row<&Config::allow_host_code, Boolean>("source.allow_host_code", "HONE_ALLOW_HOST_CODE"),
    Choice<&Config::log_detail>("log.detail", "HONE_LOG_DETAIL", kHarmless),
    Row<&Config::log_destination, Destination>("log.destination", "HONE_LOG_DESTINATION",
                                               kHarmless),
    Choice<&Config::log_format>("log.format", "HONE_LOG_FORMAT", kHarmless),
    Row<&Config::metrics_address, TcpAddress>("observe.metrics", "HONE_METRICS"),
    Row<&Config::dashboard_port, Count<65535>>("observe.dashboard", "HONE_DASHBOARD"),
    Row<&Config::cache_location, Location>("cache.location", "HONE_CACHE_LOCATION",
                                           kClients | kHarmless),
    Row<&Config::disable_cache, Boolean>("cache.disable_cache", "HONE_DISABLE_CACHE", kHarmless),
    Row<&Config::max_cache_mib, Count<1 << 30>>("cache.max_mib", "HONE_MAX_CACHE_MIB", kHarmless),
    Row<&Config::cache_on_network, Boolean>("cache.on_network", "HONE_CACHE_ON_NETWORK", kClients),
    Row<&Config::node_folder, Path>("cache.node_folder", "HONE_NODE_FOLDER", kClients),
    Row<&Config::postgres, Secret>("fleet.postgres", "HONE_POSTGRES"),
    Row<&Config::fleet_folder, Path>("fleet.folder", "HONE_FLEET_FOLDER"),
    Row<&Config::fleet_poll, Duration>("fleet.poll", "HONE_FLEET_POLL"),
    Row<&Config::address, Address>("server.address", "HONE_SERVER", kClients),
    Row<&Config::program, Path>("server.program", "HONE_PROGRAM", kClients),
    Row<&Config::worker_idle, Duration>("server.worker_idle", "HONE_WORKER_IDLE", kHarmless),
    Row<&Config::idle_exit, Duration>("server.idle_exit", "HONE_IDLE_EXIT", kHarmless),
    Row<&Config::max_execute_mib, Count<1 << 30>>("server.max_execute_mib", "HONE_MAX_EXECUTE_MIB",
                                                  kHarmless),
    Row<&Config::max_resident_mib, Count<1 << 30>>("server.max_resident_mib",
                                                   "HONE_MAX_RESIDENT_MIB", kHarmless),
    Row<&Config::max_merged_rows, Count<1 << 20>>("server.max_merged_rows", "HONE_MAX_MERGED_ROWS",
                                                  kHarmless),
    Row<&Config::max_queued_tunes, Count<1 << 20>>("server.max_queued_tunes",
                                                   "HONE_MAX_QUEUED_TUNES", kHarmless),
    Row<&Config::group, Text>("access.group", "HONE_GROUP"),
    Choice<&Config::group_role>("access.group_role", "HONE_GROUP_ROLE"),
    Row<&Config::users, Path>("access.users", "HONE_USERS"),
    Row<&Config::certificate, Path>("access.certificate", "HONE_CERTIFICATE"),
    Row<&Config::key, Path>("access.key", "HONE_KEY"),
    Row<&Config::client_authority, Path>("access.client_authority", "HONE_CLIENT_AUTHORITY"),
    Row<&Config::insecure, Boolean>("access.insecure", "HONE_INSECURE", kClients),
    Row<&Config::max_user_calls, Count<1 << 20>>("access.max_user_calls", "HONE_MAX_USER_CALLS"),
    Row<&Config::max_user_tunes, Count<1 << 20>>("access.max_user_tunes", "HONE_MAX_USER_TUNES"),
    Row<&Config::token, Secret>("client.token", "HONE_TOKEN", kClients),
    Row<&Config::token_file, Path>("client.token_file", "HONE_TOKEN_FILE", kClients),
    Row<&Config::authority, Path>("client.authority", "HONE_AUTHORITY", kClients),
    Row<&Config::client_certificate, Path>("client.certificate", "HONE_CLIENT_CERTIFICATE",
                                           kClients),
    Row<&Config::client_key, Path>("client.key", "HONE_CLIENT_KEY", kClients),
    Row<&Config::bundle, Path>("client.bundle", "HONE_BUNDLE", kClients),
    Row<&Config::job, Name>("job.name", "HONE_JOB", kClients | kHarmless),
    Row<&Config::job_linger, Duration>("job.linger", "HONE_JOB_LINGER", kHarmless),
};

struct PresetValue {
  Preset preset;
  std::string_view name;
  std::string_view value;
};

constexpr auto kPresetValues = std::to_array<PresetValue>({
    {Preset::kHighPerformance, "gpu.optimization_level", "performance"},
    {Preset::kHighPerformance, "gpu.batch_size", "2048"},
    {Preset::kHighPerformance, "gpu.stream_count", "8"},
    {Preset::kMemoryOptimized, "gpu.enable_memory_compression", "true"},
    {Preset::kMemoryOptimized, "gpu.enable_unified_memory", "true"},
    {Preset::kMemoryOptimized, "gpu.batch_size", "512"},
    {Preset::kMemoryOptimized, "gpu.memory_pool_size", "512MiB"},
    {Preset::kDebug, "gpu.optimization_level", "debug"},
    {Preset::kDebug, "gpu.enable_mixed_precision", "false"},
    {Preset::kDebug, "gpu.enable_async_execution", "false"},
    {Preset::kDebug, "gpu.batch_size", "64"},
    {Preset::kDebug, "gpu.stream_count", "1"},
});

}  // namespace
}  // namespace setting

using setting::kSettings;
using setting::kWords;
using setting::Setting;

std::string_view RoleName(Role role) { return kWords<Role>.at(static_cast<size_t>(role)); }

StatusOr<Role> ParseRole(std::string_view name) {
  StatusOr<Role> role = setting::Word<Role>({name, {}});
  if (!role.ok()) return BadInput("a role is one of {}", fmt::join(kWords<Role>, ", "));
  return role;
}

Status Set(Config& config, std::string_view name, std::string_view value,
           const std::filesystem::path& base, const Origin& origin) {
  const auto* const found = std::ranges::find(kSettings, name, &Setting::name);
  if (found == kSettings.end()) {
    return BadInput("unknown setting '{}'; the settings are {}", name,
                    fmt::join(kSettings | std::views::transform(&Setting::name), ", "));
  }
  if (origin.kind == Origin::kProject && !found->harmless) {
    return BadInput(
        "a hone.toml that was only found may not set {}; if you trust this one, name it in "
        "HONE_CONFIG, or move the setting to ~/.config/hone/hone.toml",
        name);
  }
  config.origins[std::string(name)] = origin;
  return Within(name, found->set(config, {value, base}));
}

Status ApplyPreset(Config& config) {
  if (config.preset == Preset::kNone) return OkStatus();
  const Origin origin{
      config.origins.at("gpu.preset").kind,
      fmt::format("the preset {}", kWords<Preset>.at(static_cast<size_t>(config.preset)))};
  for (const auto& [preset, name, value] : setting::kPresetValues) {
    if (preset == config.preset && !config.origins.contains(name))
      HONE_RETURN_IF_ERROR(Set(config, name, value, {}, origin));
  }
  return OkStatus();
}

bool TakesList(std::string_view name) {
  const auto* const found = std::ranges::find(kSettings, name, &Setting::name);
  return found == kSettings.end() || found->takes_list;
}

bool IsClients(std::string_view name) {
  const auto* const found = std::ranges::find(kSettings, name, &Setting::name);
  return found != kSettings.end() && found->clients;
}

std::vector<DaemonSetting> DaemonSettings(const Config& config) {
  std::vector<DaemonSetting> settings;
  for (const Setting& row : kSettings) {
    if (!row.clients) settings.push_back({row.name, row.variable, row.plain(config), row.secret});
  }
  return settings;
}

std::vector<DaemonSetting> ChosenDaemonSettings(const Config& config) {
  const Config defaults;
  std::vector<DaemonSetting> settings = DaemonSettings(config);
  std::erase_if(settings, [&](const DaemonSetting& setting) {
    const auto origin = config.origins.find(setting.name);
    if (origin != config.origins.end()) return origin->second.kind == Origin::kStanding;
    // A program may have assigned the field itself.
    return setting.value ==
           std::ranges::find(kSettings, setting.name, &Setting::name)->plain(defaults);
  });
  return settings;
}

StatusOr<std::string_view> SettingOfVariable(std::string_view variable) {
  for (const Setting& row : kSettings) {
    if (row.variable == variable) return row.name;
  }
  return BadInput("unknown variable {}; the variables are HONE_CONFIG, {}", variable,
                  fmt::join(kSettings | std::views::transform(&Setting::variable), ", "));
}

std::string_view VariableOfSetting(std::string_view name) {
  return std::ranges::find(kSettings, name, &Setting::name)->variable;
}

std::string ConfigText(const Config& config) {
  std::string text;
  for (const Setting& row : kSettings) {
    const auto origin = config.origins.find(row.name);
    text += fmt::format("{:48}  # {}\n", fmt::format("{} = {}", row.name, row.show(config)),
                        origin == config.origins.end() ? "the default" : origin->second.place);
  }
  return text;
}

}  // namespace hone
