// The commands about the daemon as a whole: list, devices, ping and stop.
#include "client/cli/commands.h"
#include "client/cli/output.h"
#include "tuning/problem/names.h"
#include "tuning/problem/text.h"

namespace hone::cli {
namespace {

std::map<std::string, double> RatesOf(const v1::Ceilings& ceilings) {
  return {ceilings.operations_per_second().begin(), ceilings.operations_per_second().end()};
}

Json CeilingsJson(const v1::Ceilings& ceilings) {
  return {{"operations_per_second", RatesOf(ceilings)},
          {"bytes_per_second", ceilings.bytes_per_second()},
          {"launch_us", ceilings.launch_us()}};
}

void PrintCeilings(const v1::Device& device) {
  if (!device.has_ceilings()) return;
  std::string rates;
  for (const auto& [type, rate] : RatesOf(device.ceilings()))
    rates += fmt::format("{} {:.4g} TFLOP/s, ", type, rate / 1e12);
  fmt::print("ceilings of {}: {}{:.0f} GB/s, launch {}\n", device.environment().model(), rates,
             device.ceilings().bytes_per_second() / 1e9, TimeText(device.ceilings().launch_us()));
}

}  // namespace

Status List(const Invocation& invocation, const Connection& daemon) {
  HONE_ASSIGN_OR_RETURN(
      const auto entries,
      daemon.ListVerdicts(invocation.words.empty() ? "" : invocation.words.front()));
  Table table = {{"problem", "device", "time", "speed", "strategy"}};
  for (const v1::ListVerdictsResponse& entry : entries) {
    const v1::Verdict& verdict = entry.verdict();
    const v1::Ranked& winner = verdict.ranking(0);
    const std::string objective = NameOf(verdict.key().objective());
    const std::string& device = verdict.key().environment().model();
    const std::string& owner = verdict.key().owner();
    table.push_back(
        {verdict.label() + (verdict.key().timing_mode() == v1::TIMING_MODE_WARM ? " (warm)" : "") +
             (objective == "time" ? "" : " (" + objective + ")") +
             (verdict.has_pin() ? " (pinned)" : "") + (owner.empty() ? "" : " (" + owner + "'s)"),
         device, TimeText(winner.time_us()), GainText(verdict.default_time_us(), winner.time_us()),
         StrategyText(winner.strategy())});
    if (!invocation.json) continue;
    PrintJson({{"problem", verdict.label()},
               {"strategy", StrategyText(winner.strategy())},
               {"time_us", TimeJson(winner.time_us())},
               {"default_time_us", TimeJson(verdict.default_time_us())},
               {"device", device},
               {"level", NameOf(verdict.level())},
               {"key", verdict.key().id()},
               {"revision", verdict.revision()},
               {"objective", objective},
               {"timing_mode", NameOf(verdict.key().timing_mode())},
               {"incomplete", verdict.incomplete()},
               {"provisional", verdict.provisional()},
               {"constrained", verdict.constrained()},
               {"pinned", verdict.has_pin()},
               {"owner", owner},
               {"node", verdict.origin().node()},
               {"fingerprint", verdict.origin().fingerprint()},
               {"received", verdict.origin().received()},
               {"saved", entry.saved()}});
  }
  if (!invocation.json) PrintTable(entries.empty() ? Table{{"no verdicts"}} : table);
  return OkStatus();
}

Status Devices(const Invocation& invocation, const Connection& daemon) {
  HONE_ASSIGN_OR_RETURN(const v1::ListDevicesResponse listed, daemon.ListDevices());
  Table table = {{"device", "model", "processors", "memory", "versions"}};
  for (int i = 0; i < listed.devices_size(); ++i) {
    const v1::Device& device = listed.devices(i);
    const v1::Environment& environment = device.environment();
    const std::string name =
        environment.kind() == v1::DEVICE_KIND_GPU ? fmt::format("gpu:{}", i) : "cpu";
    table.push_back({name, environment.model(), std::to_string(environment.processors()),
                     fmt::format("{} GiB", device.memory_bytes() >> 30),
                     PairsText(environment.versions()).erase(0, 1)});
    if (!invocation.json) continue;
    PrintJson(
        {{"device", name},
         {"id", device.id()},
         {"kind", NameOf(environment.kind())},
         {"model", environment.model()},
         {"processors", environment.processors()},
         {"memory_bytes", device.memory_bytes()},
         {"ceilings", device.has_ceilings() ? CeilingsJson(device.ceilings()) : Json()},
         {"versions", std::map(environment.versions().begin(), environment.versions().end())}});
  }
  if (invocation.json) return OkStatus();
  PrintTable(table);
  for (const v1::Device& device : listed.devices()) PrintCeilings(device);
  if (!listed.no_gpu_reason().empty()) fmt::print("no GPU: {}\n", listed.no_gpu_reason());
  return OkStatus();
}

Status Ping(const Invocation& invocation, const Connection& daemon) {
  HONE_RETURN_IF_ERROR(daemon.Ping());
  if (invocation.json) {
    PrintJson({{"address", daemon.address()}});
  } else {
    fmt::print("a daemon answers at {}\n", daemon.address());
  }
  return OkStatus();
}

Status Stop(const Invocation& invocation, const Connection& daemon) {
  HONE_ASSIGN_OR_RETURN(const v1::StopResponse stopped, daemon.Stop());
  if (!stopped.unsaved_reason().empty())
    fmt::print(stderr, "hone: what it could not save is lost: {}\n",
               Harmless(stopped.unsaved_reason()));
  if (invocation.json) {
    PrintJson({{"stopped", true}, {"pid", stopped.pid()}});
  } else {
    fmt::print("stopped honed, process {}\n", stopped.pid());
  }
  return OkStatus();
}

}  // namespace hone::cli
