#include "config/settings.h"

#include <absl/strings/ascii.h>
#include <absl/strings/numbers.h>
#include <absl/strings/str_split.h>
#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <map>
#include <ranges>

#include "base/unix_socket.h"
#include "tuning/names.h"

namespace hone {
namespace {

struct Value {
  std::string_view text;
  const std::filesystem::path& base;
};

template <typename T>
StatusOr<T> OneOf(const Value& value, const std::map<std::string_view, T>& choices) {
  if (const auto found = choices.find(value.text); found != choices.end()) return found->second;
  return BadInput("'{}' is not one of {}", value.text, fmt::join(std::views::keys(choices), ", "));
}

StatusOr<std::string> WordOrPath(const Value& value,
                                 std::initializer_list<std::string_view> words) {
  if (value.text.empty()) return BadInput("it is empty");
  if (value.text.find('\0') != std::string_view::npos)
    return BadInput("a path cannot hold a zero byte");
  if (std::ranges::count(words, value.text) > 0) return std::string(value.text);
  return (value.base / value.text).lexically_normal().string();
}

StatusOr<v1::Level> Level(const Value& value) { return ParseName<v1::Level>(value.text); }
StatusOr<v1::Objective> Objective(const Value& value) {
  return ParseName<v1::Objective>(value.text);
}
StatusOr<Seconds> Duration(const Value& value) { return ParseDuration(value.text); }
StatusOr<std::string> Path(const Value& value) { return WordOrPath(value, {}); }
StatusOr<std::string> Destination(const Value& value) {
  return WordOrPath(value, {"stderr", "stdout"});
}
StatusOr<std::string> Location(const Value& value) {
  return WordOrPath(value, {"local", "target", "global"});
}

StatusOr<bool> Boolean(const Value& value) {
  return OneOf<bool>(value, {{"true", true}, {"false", false}, {"1", true}, {"0", false}});
}

StatusOr<LogDetail> Detail(const Value& value) {
  return OneOf<LogDetail>(value, {{"disabled", LogDetail::kDisabled},
                                  {"minimal", LogDetail::kMinimal},
                                  {"full", LogDetail::kFull}});
}

StatusOr<LogFormat> Format(const Value& value) {
  return OneOf<LogFormat>(value, {{"text", LogFormat::kText}, {"json", LogFormat::kJson}});
}

StatusOr<Role> RoleOf(const Value& value) { return ParseRole(value.text); }

// No message may repeat it.
StatusOr<std::string> Secret(const Value& value) {
  if (std::ranges::any_of(value.text, absl::ascii_iscntrl))
    return BadInput("it has a control character");
  return std::string(value.text);
}

StatusOr<Confining> Confine(const Value& value) {
  return OneOf<Confining>(value, {{"off", Confining::kOff},
                                  {"available", Confining::kAvailable},
                                  {"required", Confining::kRequired}});
}

StatusOr<std::vector<std::string>> Paths(const Value& value) {
  std::vector<std::string> paths = absl::StrSplit(std::string(value.text), ':', absl::SkipEmpty());
  for (std::string& path : paths) {
    HONE_ASSIGN_OR_RETURN(path, Path({path, value.base}));
  }
  return paths;
}

StatusOr<std::string> Text(const Value& value) {
  if (value.text.size() > 256 || !std::ranges::all_of(value.text, absl::ascii_isprint))
    return BadInput("it must be at most 256 printable ASCII characters");
  return std::string(value.text);
}

StatusOr<double> Share(const Value& value) {
  double share = 0;
  if (absl::SimpleAtod(std::string(value.text), &share) && share > 0 && share <= 1) return share;
  return BadInput("'{}' is not a number above 0 and at most 1", value.text);
}

template <int64_t kMost, int64_t kLeast = 1>
StatusOr<int64_t> Count(const Value& value) {
  HONE_ASSIGN_OR_RETURN(const int64_t count, ParseCount(value.text));
  if (count < kLeast || count > kMost)
    return BadInput("{} is not between {} and {}", count, kLeast, kMost);
  return count;
}

StatusOr<std::string> Address(const Value& value) {
  if (const auto socket = UnixSocketPath(value.text)) {
    HONE_ASSIGN_OR_RETURN(const std::string path, Path({socket->native(), value.base}));
    return "unix:" + path;
  }
  const size_t colon = value.text.rfind(':');
  if (colon == 0 || colon == std::string_view::npos ||
      !Count<65535>({value.text.substr(colon + 1), value.base}).ok()) {
    return BadInput("'{}' is neither unix:PATH nor HOST:PORT", value.text);
  }
  return std::string(value.text);
}

StatusOr<std::string> TcpAddress(const Value& value) {
  return UnixSocketPath(value.text) ? BadInput("it must be HOST:PORT") : Address(value);
}

constexpr auto kRoles =
    std::to_array<std::string_view>({"none", "read", "tune", "submit", "admin"});

struct Setting {
  std::string_view name;
  std::string_view variable;
  Status (*set)(Config&, const Value&);
};

template <auto kField, auto kParse>
Status Into(Config& config, const Value& value) {
  HONE_ASSIGN_OR_RETURN(config.*kField, kParse(value));
  return OkStatus();
}

constexpr auto kSettings = std::to_array<Setting>({
    {"tuning.level", "HONE_LEVEL", Into<&Config::level, Level>},
    {"tuning.objective", "HONE_OBJECTIVE", Into<&Config::objective, Objective>},
    {"tuning.trial_timeout", "HONE_TRIAL_TIMEOUT", Into<&Config::trial_timeout, Duration>},
    {"tuning.compile_timeout", "HONE_COMPILE_TIMEOUT", Into<&Config::compile_timeout, Duration>},
    {"tuning.lease_timeout", "HONE_LEASE_TIMEOUT", Into<&Config::lease_timeout, Duration>},
    {"tuning.compilers", "HONE_COMPILERS", Into<&Config::compilers, Count<1024>>},
    {"tuning.compiler_options", "HONE_COMPILER_OPTIONS", Into<&Config::compiler_options, Text>},
    {"tuning.memory_limit_mib", "HONE_MEMORY_LIMIT_MIB",
     Into<&Config::memory_limit_mib, Count<1 << 30>>},
    {"tuning.memory_reserve_mib", "HONE_MEMORY_RESERVE_MIB",
     Into<&Config::memory_reserve_mib, Count<1 << 30, 0>>},
    {"tuning.background_share", "HONE_BACKGROUND_SHARE", Into<&Config::background_share, Share>},
    {"tuning.allow_exclusive", "HONE_ALLOW_EXCLUSIVE", Into<&Config::allow_exclusive, Boolean>},
    {"tuning.frozen", "HONE_FROZEN", Into<&Config::frozen, Boolean>},
    {"source.confine", "HONE_CONFINE", Into<&Config::confine, Confine>},
    {"source.readable", "HONE_READABLE", Into<&Config::readable, Paths>},
    {"source.compile_memory_mib", "HONE_COMPILE_MEMORY_MIB",
     Into<&Config::compile_memory_mib, Count<1 << 30, 512>>},
    {"source.allow_host_code", "HONE_ALLOW_HOST_CODE", Into<&Config::allow_host_code, Boolean>},
    {"log.detail", "HONE_LOG_DETAIL", Into<&Config::log_detail, Detail>},
    {"log.destination", "HONE_LOG_DESTINATION", Into<&Config::log_destination, Destination>},
    {"log.format", "HONE_LOG_FORMAT", Into<&Config::log_format, Format>},
    {"observe.metrics", "HONE_METRICS", Into<&Config::metrics_address, TcpAddress>},
    {"observe.dashboard", "HONE_DASHBOARD", Into<&Config::dashboard_port, Count<65535>>},
    {"cache.location", "HONE_CACHE_LOCATION", Into<&Config::cache_location, Location>},
    {"cache.disable_cache", "HONE_DISABLE_CACHE", Into<&Config::disable_cache, Boolean>},
    {"cache.max_mib", "HONE_MAX_CACHE_MIB", Into<&Config::max_cache_mib, Count<1 << 30>>},
    {"cache.on_network", "HONE_CACHE_ON_NETWORK", Into<&Config::cache_on_network, Boolean>},
    {"cache.node_folder", "HONE_NODE_FOLDER", Into<&Config::node_folder, Path>},
    {"fleet.postgres", "HONE_POSTGRES", Into<&Config::postgres, Secret>},
    {"fleet.folder", "HONE_FLEET_FOLDER", Into<&Config::fleet_folder, Path>},
    {"fleet.poll", "HONE_FLEET_POLL", Into<&Config::fleet_poll, Duration>},
    {"server.address", "HONE_SERVER", Into<&Config::address, Address>},
    {"server.program", "HONE_PROGRAM", Into<&Config::program, Path>},
    {"server.worker_idle", "HONE_WORKER_IDLE", Into<&Config::worker_idle, Duration>},
    {"server.idle_exit", "HONE_IDLE_EXIT", Into<&Config::idle_exit, Duration>},
    {"server.max_execute_mib", "HONE_MAX_EXECUTE_MIB",
     Into<&Config::max_execute_mib, Count<1 << 30>>},
    {"server.max_resident_mib", "HONE_MAX_RESIDENT_MIB",
     Into<&Config::max_resident_mib, Count<1 << 30>>},
    {"server.max_merged_rows", "HONE_MAX_MERGED_ROWS",
     Into<&Config::max_merged_rows, Count<1 << 20>>},
    {"server.max_queued_tunes", "HONE_MAX_QUEUED_TUNES",
     Into<&Config::max_queued_tunes, Count<1 << 20>>},
    {"access.group", "HONE_GROUP", Into<&Config::group, Text>},
    {"access.group_role", "HONE_GROUP_ROLE", Into<&Config::group_role, RoleOf>},
    {"access.users", "HONE_USERS", Into<&Config::users, Path>},
    {"access.certificate", "HONE_CERTIFICATE", Into<&Config::certificate, Path>},
    {"access.key", "HONE_KEY", Into<&Config::key, Path>},
    {"access.client_authority", "HONE_CLIENT_AUTHORITY", Into<&Config::client_authority, Path>},
    {"access.insecure", "HONE_INSECURE", Into<&Config::insecure, Boolean>},
    {"access.max_user_calls", "HONE_MAX_USER_CALLS", Into<&Config::max_user_calls, Count<1 << 20>>},
    {"access.max_user_tunes", "HONE_MAX_USER_TUNES", Into<&Config::max_user_tunes, Count<1 << 20>>},
    {"client.token", "HONE_TOKEN", Into<&Config::token, Secret>},
    {"client.token_file", "HONE_TOKEN_FILE", Into<&Config::token_file, Path>},
    {"client.authority", "HONE_AUTHORITY", Into<&Config::authority, Path>},
    {"client.certificate", "HONE_CLIENT_CERTIFICATE", Into<&Config::client_certificate, Path>},
    {"client.key", "HONE_CLIENT_KEY", Into<&Config::client_key, Path>},
    {"client.bundle", "HONE_BUNDLE", Into<&Config::bundle, Path>},
    {"job.name", "HONE_JOB", Into<&Config::job, Text>},
    {"job.linger", "HONE_JOB_LINGER", Into<&Config::job_linger, Duration>},
});

}  // namespace

std::string_view RoleName(Role role) { return kRoles.at(static_cast<size_t>(role)); }

StatusOr<Role> ParseRole(std::string_view name) {
  const auto* const found = std::ranges::find(kRoles, name);
  if (found == kRoles.end()) return BadInput("a role is one of {}", fmt::join(kRoles, ", "));
  return static_cast<Role>(found - kRoles.begin());
}

Status Set(Config& config, std::string_view name, std::string_view value,
           const std::filesystem::path& base) {
  for (const Setting& setting : kSettings) {
    if (setting.name == name) return Within(name, setting.set(config, {value, base}));
  }
  return BadInput("unknown setting '{}'; the settings are {}", name,
                  fmt::join(kSettings | std::views::transform(&Setting::name), ", "));
}

StatusOr<std::string_view> SettingOfVariable(std::string_view variable) {
  for (const Setting& setting : kSettings) {
    if (setting.variable == variable) return setting.name;
  }
  return BadInput("unknown variable {}; the variables are HONE_CONFIG, {}", variable,
                  fmt::join(kSettings | std::views::transform(&Setting::variable), ", "));
}

}  // namespace hone
