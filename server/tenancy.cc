#include "server/tenancy.h"

#include <fmt/format.h>

#include <algorithm>
#include <csignal>

#include "server/access/peer.h"

namespace hone::server {
namespace {

// The names of those in `wanted` that have another value in `actual`.
std::vector<std::string> Differing(const Digests& wanted, const Digests& actual) {
  std::vector<std::string> names;
  for (const auto& [name, digest] : wanted) {
    const auto found = actual.find(name);
    if (found == actual.end() || found->second != digest) names.push_back(name);
  }
  return names;
}

Status Refusal(const std::vector<std::string>& names, const char* cause_and_way_out) {
  return Error(Code::kFailedPrecondition, "this client and its daemon differ in {}. {}",
               fmt::join(names, ", "), cause_and_way_out);
}

Status MakingWay() { return absl::UnavailableError("the daemon is making way for another"); }

}  // namespace

Tenancy::Tenancy(const Config& config, const std::optional<OnDemand>& on_demand,
                 std::function<bool()> has_work, std::function<void()> leave)
    : settings_(DigestsOf(DaemonSettings(config))),
      standing_(config.standing),
      on_demand_(on_demand.has_value()),
      has_work_(std::move(has_work)),
      leave_(std::move(leave)) {
  if (!on_demand) return;
  starters_settings_ = Differing(DigestsOf(ChosenDaemonSettings(config)),
                                 DigestsOf(DaemonSettings(on_demand->standing)));
  tenants_.insert(on_demand->starter);
}

Status Tenancy::Admit(const Terms& terms, int socket, Visit visit) {
  std::vector<std::string> names = Differing(terms.settings, settings_);
  if (!names.empty() && !(on_demand_ && terms.starts_daemon)) {
    return Refusal(names,
                   "Such a setting is the daemon's: unset it here, or start honed with it. "
                   "`honed --print-config` shows where it is set");
  }
  if (!names.empty() && !terms.shapes_daemon) {
    return Refusal(names,
                   "Others share this daemon: move the setting to ~/.config/hone/hone.toml and run "
                   "`hone stop`, or take a store of your own with cache.location = \"local\". "
                   "`honed --print-config` shows where it is set");
  }
  if (!on_demand_) return OkStatus();

  // A caller that has named this daemon's address has chosen it as it is.
  if (terms.starts_daemon && visit != Visit::kLook) {
    std::ranges::copy_if(starters_settings_, std::back_inserter(names),
                         [&](const std::string& name) { return !terms.settings.contains(name); });
    // An edit of the same file must not lock out the processes that have read it earlier.
    if (const auto& [path, settings] = terms.standing;
        !path.empty() && path != standing_.path && settings != standing_.settings)
      names.emplace_back("their user's hone.toml, by HOME or XDG_CONFIG_HOME");
    if (visit == Visit::kCompile && terms.compilers != compilers_) names.emplace_back("CC or CXX");
  }
  const pid_t caller = PeerOf(socket).value_or(ucred{}).pid;
  const std::lock_guard lock(mutex_);
  if (leaving_) return MakingWay();
  const bool is_new = !tenants_.contains(caller);
  const bool cramps = is_new && terms.starts_daemon && terms.limits.AreLooserThan(limits_);
  if ((cramps || !names.empty()) && !IsNeededBeside(caller)) {
    leaving_ = true;
    leave_();
    return MakingWay();
  }
  if (!names.empty()) {
    return Refusal(names,
                   "Another client started it, and it is still in use: use the same settings, "
                   "choose another cache.location, or run `hone stop`");
  }
  if (is_new && visit != Visit::kLook) {
    ForgetEnded();
    tenants_.insert(caller);
  }
  return OkStatus();
}

bool Tenancy::IsNeededBeside(pid_t caller) {
  ForgetEnded();
  return tenants_.size() > tenants_.count(caller) || has_work_();
}

void Tenancy::ForgetEnded() {
  std::erase_if(tenants_, [](pid_t tenant) { return kill(tenant, 0) != 0 && errno == ESRCH; });
}

}  // namespace hone::server
