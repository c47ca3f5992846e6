#include "server/lease/leased_measurer.h"

#include <algorithm>
#include <cmath>

#include "base/hash.h"
#include "tuning/offer.h"
#include "tuning/text.h"
#include "tuning/trial.h"

namespace hone {
namespace {

// Stands for compiling many candidates at once, where there is no telling which one is at fault.
v1::Strategy Preparing() { return {}; }

std::string CrashesKey(const v1::Key& key) {
  return "crashes " + Hash(key.problem().operation() + SettingText(key));
}

std::string TimeoutsKey(const v1::Key& key) { return "timeouts " + key.id(); }

bool IsSound(const v1::Trial& trial, const v1::Strategy& strategy, const Round& round) {
  if (StrategyText(trial.strategy()) != StrategyText(strategy)) return false;
  if (trial.has_failure()) return trial.samples_us().empty();
  const int fewest = round.stage == v1::STAGE_SCREEN ? 1 : round.samples;
  return trial.samples_us_size() >= fewest && trial.samples_us_size() <= round.samples &&
         std::ranges::all_of(trial.samples_us(),
                             [](double us) { return us > 0 && std::isfinite(us); });
}

}  // namespace

LeasedMeasurer::LeasedMeasurer(const Subject& subject, std::string device,
                               const Machinery& machinery, Store& store, Lease& lease)
    : DeviceMeasurer(std::move(device), machinery),
      subject_(subject),
      lease_(lease),
      crashes_(store, CrashesKey(subject.key())),
      timeouts_(store, TimeoutsKey(subject.key())) {}

void LeasedMeasurer::Pardon(Store& store, const v1::Key& key) {
  for (const std::string& strikes : {CrashesKey(key), TimeoutsKey(key)})
    store.Forget(strikes, nullptr);
}

void LeasedMeasurer::Prepare(std::span<const v1::Strategy> strategies) {
  if (ClearanceFor(Preparing()).clearance().has_refusal()) return;
  std::ranges::copy_if(
      strategies, std::back_inserter(to_prepare_),
      [&](const v1::Strategy& strategy) { return crashes_.Find(strategy) == nullptr; });
}

StatusOr<std::vector<v1::Trial>> LeasedMeasurer::Measure(const Round& round) {
  HONE_ASSIGN_OR_RETURN(v1::ChooseRequest said,
                        Exchange(AssignmentOf(round), Preparing(),
                                 machinery().compile_timeout * round.strategies.size()));
  HONE_RETURN_IF_ERROR(WithDevice([&] {
    // A first run, a reference's and each sample; a holder that wants more would keep the device.
    for (size_t runs = (round.strategies.size() + 2) * (round.samples + 2);
         said.has_run() && runs > 0; --runs) {
      const v1::Strategy running = said.run();
      HONE_ASSIGN_OR_RETURN(said,
                            Exchange(ClearanceFor(running), running, machinery().trial_timeout));
    }
    return OkStatus();
  }));
  return Accept(said.report(), round);
}

v1::ChooseResponse LeasedMeasurer::AssignmentOf(const Round& round) {
  v1::ChooseResponse message;
  v1::Assignment& assignment = *message.mutable_assignment();
  assignment.set_stage(round.stage);
  assignment.mutable_strategies()->Assign(round.strategies.begin(), round.strategies.end());
  assignment.set_samples(round.samples);
  assignment.set_cutoff_us(round.cutoff);
  assignment.mutable_prepare()->Assign(to_prepare_.begin(), to_prepare_.end());
  assignment.set_heartbeat_seconds(lease_.heartbeat().count());
  to_prepare_.clear();
  return message;
}

v1::ChooseResponse LeasedMeasurer::ClearanceFor(const v1::Strategy& strategy) const {
  v1::ChooseResponse message;
  v1::Clearance& clearance = *message.mutable_clearance();
  for (const v1::Trial* strike : {crashes_.Find(strategy), timeouts_.Find(strategy)}) {
    if (strike != nullptr && strike->has_failure())
      *clearance.mutable_refusal() = strike->failure();
  }
  return message;
}

StatusOr<v1::ChooseRequest> LeasedMeasurer::Exchange(const v1::ChooseResponse& message,
                                                     const v1::Strategy& running,
                                                     Seconds patience) {
  StatusOr<v1::ChooseRequest> reply = lease_.Exchange(message, patience);
  if (reply.ok() || reply.status() == Stopping()) return reply;
  const Status fault = Within("twice, last for " + subject_.label(), reply.status());
  if (absl::IsInternal(fault)) crashes_.Add(running, fault);
  if (absl::IsDeadlineExceeded(fault)) timeouts_.Add(running, fault);
  return Error(Code::kAborted, "the lease has ended{}: {}",
               running.name().empty() ? "" : " in " + Printable(StrategyText(running)),
               MessageOf(reply.status()));
}

StatusOr<std::vector<v1::Trial>> LeasedMeasurer::Accept(const v1::Report& report,
                                                        const Round& round) {
  if (!std::ranges::equal(report.trials(), round.strategies,
                          [&](const auto& trial, const auto& strategy) {
                            return IsSound(trial, strategy, round);
                          })) {
    return absl::AbortedError(
        "the lease has ended: its holder did not report on what it was assigned");
  }
  if (!ClearanceFor(Preparing()).clearance().has_refusal()) crashes_.Clear(Preparing());
  const bool throttled = machinery().devices.monitor().Read(device()).throttled;
  std::vector<v1::Trial> trials(report.trials().begin(), report.trials().end());
  for (v1::Trial& trial : trials) {
    trial.set_disturbed((trial.disturbed() || throttled) && !trial.has_failure());
    if (trial.has_failure()) {
      trial.mutable_failure()->set_cause(Printable(trial.failure().cause()));
    } else if (round.stage == v1::STAGE_SCREEN) {
      crashes_.Clear(trial.strategy());
    }
  }
  return trials;
}

LeasedMeasurer::Strikes::Strikes(Store& store, std::string key)
    : store_(store), key_(std::move(key)) {
  for (const v1::Trial& trial : store.Trials(key_)) trials_[StrategyText(trial.strategy())] = trial;
}

// The first strike is a trial that was disturbed, and the second one that failed.
void LeasedMeasurer::Strikes::Add(const v1::Strategy& strategy, const Status& fault) {
  v1::Trial trial;
  *trial.mutable_strategy() = strategy;
  trial.set_disturbed(true);
  if (Find(strategy) != nullptr) *trial.mutable_failure() = FailureOf(fault);
  Put(trial);
}

void LeasedMeasurer::Strikes::Clear(const v1::Strategy& strategy) {
  v1::Trial trial;
  *trial.mutable_strategy() = strategy;
  if (Find(strategy) != nullptr) Put(trial);
}

const v1::Trial* LeasedMeasurer::Strikes::Find(const v1::Strategy& strategy) const {
  const auto found = trials_.find(StrategyText(strategy));
  return found != trials_.end() && found->second.disturbed() ? &found->second : nullptr;
}

void LeasedMeasurer::Strikes::Put(const v1::Trial& trial) {
  trials_[StrategyText(trial.strategy())] = trial;
  store_.AddTrials(key_, std::span(&trial, 1));
}

}  // namespace hone
