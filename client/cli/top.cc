#include <unistd.h>

#include <thread>

#include "client/cli/commands.h"
#include "client/cli/stats.h"
#include "tuning/problem/text.h"

namespace hone::cli {
namespace {

std::string StateOf(const v1::DeviceActivity& device) {
  if (device.throttled()) return "throttled";
  if (!device.has_busy()) return "";
  return device.busy() ? "busy" : "idle";
}

Json ActivityJson(const v1::GetActivityResponse& activity) {
  Json object = {{"devices", Json::array()}, {"queue", Json::array()}};
  for (const v1::DeviceActivity& device : activity.devices()) {
    object["devices"].push_back(
        {{"id", device.id()},
         {"model", device.model()},
         {"busy", device.has_busy() ? Json(device.busy()) : Json()},
         {"throttled", device.throttled()},
         {"free_bytes", device.has_free_bytes() ? Json(device.free_bytes()) : Json()},
         {"memory_bytes", device.memory_bytes()}});
  }
  for (const v1::TuneActivity& tune : activity.tunes()) {
    object["queue"].push_back({{"problem", tune.label()},
                               {"device", tune.device()},
                               {"state", tune.state()},
                               {"tried", tune.tried()},
                               {"planned", tune.planned()},
                               {"seconds", tune.seconds()},
                               {"waiters", tune.waiters()},
                               {"requested_by", tune.requested_by()}});
  }
  return object;
}

void PrintActivity(const v1::GetStatsResponse& stats, const v1::GetActivityResponse& activity) {
  constexpr size_t kRows = 20;
  fmt::print("{} verdicts, {} tunes, {:.0f}% hits, {} in the queue\n", stats.verdicts(),
             stats.tunes(), 100 * HitRate(stats), stats.queued());
  for (const std::string& problem : {stats.store_error(), stats.fleet_error()}) {
    if (!problem.empty()) fmt::print("{}\n", Harmless(problem));
  }
  Table devices = {{"device", "model", "state", "free MiB", "MiB"}};
  std::map<std::string, std::string> names;
  for (const v1::DeviceActivity& device : activity.devices()) {
    names[device.id()] = device.id() == "cpu" ? "cpu" : fmt::format("gpu:{}", devices.size() - 1);
    devices.push_back({names[device.id()], device.model(), StateOf(device),
                       device.has_free_bytes() ? std::to_string(device.free_bytes() >> 20) : "",
                       std::to_string(device.memory_bytes() >> 20)});
  }
  Table tunes = {{"state", "device", "tried", "for", "waiters", "problem", "asked by"}};
  for (const v1::TuneActivity& tune : activity.tunes()) {
    if (tunes.size() > kRows) break;
    tunes.push_back({tune.state(), names[tune.device()],
                     fmt::format("{}/{}", tune.tried(), tune.planned()),
                     fmt::format("{:.0f} s", tune.seconds()), std::to_string(tune.waiters()),
                     tune.label().empty() ? "(a user's own)" : tune.label(), tune.requested_by()});
  }
  for (const Table& table : {devices, tunes}) {
    if (table.size() == 1) continue;
    fmt::print("\n");
    PrintTable(table);
  }
}

}  // namespace

Status Top(const Invocation& invocation, const Connection& daemon) {
  const StatusOr<Seconds> interval = ParseDuration(invocation.interval);
  if (!interval.ok()) return Within("--interval", interval.status());
  const bool live = isatty(STDOUT_FILENO) != 0 && !invocation.json;
  for (int64_t left = invocation.count.value_or(live ? INT64_MAX : 1);;) {
    HONE_ASSIGN_OR_RETURN(const v1::GetStatsResponse stats, daemon.GetStats());
    HONE_ASSIGN_OR_RETURN(const v1::GetActivityResponse activity, daemon.GetActivity());
    if (live) fmt::print("\033[H\033[J");
    if (invocation.json) {
      Json object = TotalsJson(stats, daemon);
      object.update(ActivityJson(activity));
      PrintJson(object);
    } else {
      PrintActivity(stats, activity);
    }
    if (--left == 0) return OkStatus();
    std::this_thread::sleep_for(*interval);
  }
}

}  // namespace hone::cli
