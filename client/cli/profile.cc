// The command that shows live profiles.
#include <fmt/format.h>

#include "client/cli/commands.h"
#include "client/cli/output.h"
#include "tuning/problem/names.h"
#include "tuning/problem/text.h"

namespace hone::cli {
namespace {

Json SampleJson(const v1::Sample& sample) {
  Json object = {{"duration_us", sample.duration_us()}};
  if (sample.has_bytes_per_second()) object["bytes_per_second"] = sample.bytes_per_second();
  if (sample.has_cpu_utilization()) object["cpu_utilization"] = sample.cpu_utilization();
  if (sample.has_cache_hit_rate()) object["cache_hit_rate"] = sample.cache_hit_rate();
  return object;
}

Json ProfileJson(const v1::Profile& profile, bool history) {
  Json object = {{"problem", profile.label()},
                 {"device", profile.device()},
                 {"strategy", StrategyText(profile.strategy())},
                 {"runner", NameOf(profile.runner())},
                 {"calls", profile.calls()},
                 {"samples", profile.samples()},
                 {"features", std::vector(profile.features().begin(), profile.features().end())},
                 {"key", profile.key()}};
  if (profile.has_average()) object["average"] = SampleJson(profile.average());
  if (history) object["history"] = Json::array();
  for (const v1::Sample& sample : profile.history())
    object["history"].push_back(SampleJson(sample));
  return object;
}

std::vector<std::string> ProfileRow(const v1::Profile& profile) {
  const v1::Sample& average = profile.average();
  const auto figure = [](bool has, double value, const char* unit) {
    return has ? fmt::format("{:.1f}{}", value, unit) : "-";
  };
  return {profile.label(),
          NameOf(profile.runner()),
          std::to_string(profile.calls()),
          profile.has_average() ? TimeText(average.duration_us()) : "-",
          figure(average.has_bytes_per_second(), average.bytes_per_second() / 1e9, ""),
          figure(average.has_cpu_utilization(), 100 * average.cpu_utilization(), "%"),
          figure(average.has_cache_hit_rate(), 100 * average.cache_hit_rate(), "%"),
          fmt::format("{}", fmt::join(profile.features(), ",")),
          StrategyText(profile.strategy())};
}

}  // namespace

Status Profile(const Invocation& invocation, const Connection& daemon) {
  if (invocation.history && !invocation.json) return BadInput("--history needs --json");
  v1::ListProfilesRequest request;
  request.set_operation(invocation.operation);
  request.set_history(invocation.history);
  HONE_ASSIGN_OR_RETURN(const std::vector<v1::Profile> profiles, daemon.ListProfiles(request));
  Table table = {
      {"problem", "runner", "calls", "time", "GB/s", "CPU", "cache hits", "features", "strategy"}};
  for (const v1::Profile& profile : profiles) {
    if (invocation.json) PrintJson(ProfileJson(profile, invocation.history));
    table.push_back(ProfileRow(profile));
  }
  if (!invocation.json) PrintTable(std::move(table));
  return OkStatus();
}

}  // namespace hone::cli
