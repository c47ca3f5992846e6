// The command that checks an installation, from the socket to a real trial on each device.
#include <fmt/format.h>

#include <set>

#include "client/cli/commands.h"
#include "client/cli/output.h"
#include "client/formats/workload.h"
#include "tuning/family/family.h"
#include "tuning/problem/cuda_version.h"
#include "tuning/problem/text.h"

namespace hone::cli {
namespace {

constexpr const char* kLibraryRemedy =
    "put a copy's folder on LD_LIBRARY_PATH, and `hone stop`. Under a driver for CUDA 12, or below "
    "compute capability 7.5, take one for CUDA 12.6 to 12.9; otherwise the newest that the driver "
    "allows";

// No workload has these sizes, so its verdict can go again.
v1::Problem TrialProblem() {
  return ParseProblem("matmul m=3 n=5 k=7 dtype=f32 layout=tt deterministic=true")
      .value_or(v1::Problem());
}

class Findings {
 public:
  explicit Findings(bool json) : json_(json) {}

  void Pass(const std::string& check, const std::string& detail) const {
    Print("ok", check, detail, "");
  }
  // Hone works without it, but not fully.
  void Note(const std::string& check, const std::string& detail, const std::string& remedy) const {
    Print("note", check, detail, remedy);
  }
  void Fail(const std::string& check, const std::string& detail, const std::string& remedy) {
    ++failures_;
    Print("failed", check, detail, remedy);
  }

  Status Outcome() const {
    return failures_ == 0 ? OkStatus()
                          : Error(Code::kFailedPrecondition, "checks that failed: {}", failures_);
  }

 private:
  void Print(const char* result, const std::string& check, const std::string& detail,
             const std::string& remedy) const {
    if (json_) {
      PrintJson({{"check", check}, {"result", result}, {"detail", detail}, {"remedy", remedy}});
      return;
    }
    fmt::print("{:7} {:12} {}\n", result, check, HarmlessLines(detail, std::string(21, ' ')));
    if (!remedy.empty()) fmt::print("{:20} -> {}\n", "", remedy);
  }

  bool json_;
  int failures_ = 0;
};

const char* SocketRemedy(const Status& status) {
  if (absl::IsUnauthenticated(status) || absl::IsPermissionDenied(status))
    return "set HONE_TOKEN to a token from the daemon's access.users, with the role read or higher";
  if (absl::IsFailedPrecondition(status)) return "";  // Its message has the way out.
  return "start honed there, or unset HONE_SERVER to have one started; another user's daemon needs "
         "access.group, and one on TCP needs HONE_AUTHORITY";
}

void CheckStore(const v1::GetStatsResponse& stats, Findings& findings) {
  if (stats.store().empty()) {
    findings.Note("store", "results last only until the daemon stops", "unset cache.disable_cache");
  } else if (!stats.store_error().empty()) {
    findings.Fail("store", stats.store_error(),
                  "make room or grant write access there, or set cache.location; then `hone stop`");
  } else {
    findings.Pass("store", fmt::format("{}, with {} verdicts", stats.store(), stats.verdicts()));
  }
  if (!stats.fleet_error().empty()) {
    findings.Fail("fleet", stats.fleet_error(),
                  "start it, or correct fleet.postgres or fleet.folder; the daemon keeps trying");
  } else if (!stats.fleet().empty()) {
    findings.Pass("fleet", stats.fleet());
  }
}

void CheckConfinement(const v1::GetStatsResponse& stats, const Findings& findings) {
  const std::string means = fmt::format("{}", fmt::join(stats.confinement(), " and "));
  if (stats.confinement_gap().empty()) {
    findings.Pass("confinement", means);
  } else {
    findings.Note(
        "confinement",
        fmt::format("{}: {}", means.empty() ? "none" : "only " + means, stats.confinement_gap()),
        "for source that you do not trust, use Linux 5.13 or later with Landlock and seccomp, and "
        "leave source.confine on");
  }
}

// The daemon has chosen each GPU's libraries by what the card and the driver can run.
void CheckSoftware(const v1::Device& gpu, const Findings& findings) {
  const v1::Environment& card = gpu.environment();
  findings.Pass(
      "driver",
      fmt::format("CUDA {}, for the {} of compute capability {}.{}", VersionOf(card, "driver"),
                  card.model(), card.compute_capability() / 10, card.compute_capability() % 10));
  if (card.versions().contains("ptx")) {
    findings.Note(
        "nvrtc",
        fmt::format("{} does not know this card, so the driver compiles PTX for compute_{}",
                    VersionOf(card, "nvrtc"), VersionOf(card, "ptx")),
        kLibraryRemedy);
  } else {
    findings.Pass("nvrtc", VersionOf(card, "nvrtc"));
  }
  for (const std::string name : kVendorLibraries) {
    if (card.versions().contains(name)) {
      findings.Pass(name, VersionOf(card, name));
    } else {
      const std::string why = gpu.absent().contains(name) ? ": " + gpu.absent().at(name) : "";
      findings.Note(name, "its algorithms are no candidates" + why, kLibraryRemedy);
    }
  }
}

void CheckGpus(const v1::ListDevicesResponse& all, Findings& findings) {
  for (const auto& [id, why] : all.unusable())
    findings.Fail("nvrtc", fmt::format("{} cannot be used: {}", id, why), kLibraryRemedy);
  if (!all.no_gpu_reason().empty() && all.unusable().empty()) {
    findings.Note("driver", "no GPU: " + all.no_gpu_reason(),
                  "for one, have a driver for CUDA 12.4 or later, and start the daemon where "
                  "nvidia-smi lists it");
  }
  std::set<std::string> models;
  for (const v1::Device& device : all.devices()) {
    if (device.environment().kind() == v1::DEVICE_KIND_GPU &&
        models.insert(device.environment().model()).second)
      CheckSoftware(device, findings);
  }
}

void TryDevice(const Connection& daemon, const v1::Device& device, const std::string& name,
               Findings& findings) {
  v1::TuneRequest request;
  request.set_force(true);
  request.set_budget_evaluations(2);
  v1::Query& query = *request.mutable_query();
  *query.mutable_problem() = TrialProblem();
  query.mutable_device()->set_kind(device.environment().kind());
  if (name != "cpu") query.mutable_device()->set_uuid(device.id());
  const StatusOr<v1::Answer> answer = daemon.Tune(request);
  if (answer.ok()) {
    findings.Pass(name, fmt::format("{} verified and timed a small matmul: {}",
                                    device.environment().model(), TimeText(answer->time_us())));
    v1::Selection selection;
    selection.set_key(answer->key());
    daemon.Forget(selection).IgnoreError();  // Only an administrator may.
  } else if (absl::IsPermissionDenied(answer.status())) {
    findings.Note(name, "not tried: " + MessageOf(answer.status()),
                  "run this as a user who may tune");
  } else {
    findings.Fail(name, MessageOf(answer.status()),
                  "see the daemon's log; `hone top` shows whether the device is busy or full");
  }
}

}  // namespace

Status Doctor(const Invocation& invocation, const Connection& daemon) {
  Findings findings(invocation.json);
  // Unlike a look, a use leads to the daemon that this client's programs would get.
  const Status used = daemon.Explain(daemon.QueryFor(TrialProblem())).status();
  const StatusOr<v1::GetStatsResponse> stats =
      absl::IsFailedPrecondition(used) || absl::IsUnavailable(used) ? used : daemon.GetStats();
  if (!stats.ok()) {
    findings.Fail("socket", MessageOf(stats.status()), SocketRemedy(stats.status()));
    return {stats.status().code(), "the other checks need the daemon"};
  }
  findings.Pass("socket",
                fmt::format("honed, process {}, answers at {}", stats->pid(), daemon.address()));
  CheckStore(*stats, findings);
  CheckConfinement(*stats, findings);
  HONE_ASSIGN_OR_RETURN(const v1::ListDevicesResponse all, daemon.ListDevices());
  CheckGpus(all, findings);
  for (int i = 0; i < all.devices_size(); ++i) {
    const std::string name = i + 1 == all.devices_size() ? "cpu" : fmt::format("gpu:{}", i);
    if (stats->frozen()) {
      findings.Note(name, "not tried: the daemon is frozen", "start it without --frozen");
    } else if (daemon.config().frozen) {
      findings.Note(name, "not tried: this client is frozen", "unset tuning.frozen");
    } else {
      TryDevice(daemon, all.devices(i), name, findings);
    }
  }
  return findings.Outcome();
}

}  // namespace hone::cli
