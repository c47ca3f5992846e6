#include "server/lease/leased_measurer.h"

#include <algorithm>
#include <cmath>

#include "base/hash.h"
#include "tuning/family/offer.h"
#include "tuning/measure/trial.h"
#include "tuning/problem/text.h"

namespace hone::server {
namespace {

constexpr int kMostFaults = 2;

// A process that vanishes was most likely killed from outside. But a candidate that exits, or that
// takes all memory, leaves no word either, and must not end every process that meets it.
constexpr int kMostVanishings = 5;

// Stands for compiling many candidates at once, where there is no telling which one is at fault.
v1::Strategy Preparing() { return {}; }

std::string CrashesKey(const v1::Key& key) {
  return "crashes " + Hash(key.problem().operation() + SettingText(key));
}

std::string VanishingsKey(const v1::Key& key) { return "unexplained " + CrashesKey(key); }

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

LeasedMeasurer::LeasedMeasurer(const ProblemInstance& instance, std::string device,
                               const ComputeResources& resources, storage::Store& store,
                               Lease& lease)
    : DeviceMeasurer(std::move(device), resources),
      instance_(instance),
      lease_(lease),
      crashes_(store, CrashesKey(instance.key()), kMostFaults),
      vanishings_(store, VanishingsKey(instance.key()), kMostVanishings),
      timeouts_(store, TimeoutsKey(instance.key()), kMostFaults) {}

void LeasedMeasurer::Pardon(storage::Store& store, const v1::Key& key) {
  for (const std::string& strikes : {CrashesKey(key), VanishingsKey(key), TimeoutsKey(key)})
    store.Forget(strikes, nullptr);
}

void LeasedMeasurer::Prepare(std::span<const v1::Strategy> strategies) {
  if (ClearanceFor(Preparing()).clearance().has_refusal()) return;
  std::ranges::copy_if(strategies, std::back_inserter(to_prepare_),
                       [&](const v1::Strategy& strategy) {
                         return !crashes_.Find(strategy) && !vanishings_.Find(strategy);
                       });
}

StatusOr<std::vector<v1::Trial>> LeasedMeasurer::Measure(const Round& round) {
  HONE_ASSIGN_OR_RETURN(v1::ChooseRequest said,
                        Exchange(AssignmentOf(round), Preparing(),
                                 resources().compile_timeout * round.strategies.size()));
  HONE_RETURN_IF_ERROR(WithDevice([&] {
    // A first run, a reference's and each sample; a holder that wants more would keep the device.
    for (size_t runs = (round.strategies.size() + 2) * (round.samples + 2);
         said.has_run() && runs > 0; --runs) {
      const v1::Strategy running = said.run();
      HONE_ASSIGN_OR_RETURN(said,
                            Exchange(ClearanceFor(running), running, resources().trial_timeout));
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

void LeasedMeasurer::Acquit(const v1::Strategy& strategy) {
  crashes_.Clear(strategy);
  vanishings_.Clear(strategy);
}

v1::ChooseResponse LeasedMeasurer::ClearanceFor(const v1::Strategy& strategy) const {
  v1::ChooseResponse message;
  v1::Clearance& clearance = *message.mutable_clearance();
  for (const v1::Trial* strike :
       {crashes_.Find(strategy), vanishings_.Find(strategy), timeouts_.Find(strategy)}) {
    if (strike != nullptr && strike->has_failure())
      *clearance.mutable_refusal() = strike->failure();
  }
  return message;
}

StatusOr<v1::ChooseRequest> LeasedMeasurer::Exchange(const v1::ChooseResponse& message,
                                                     const v1::Strategy& running,
                                                     Seconds patience) {
  const Clock::time_point start = Clock::now();
  StatusOr<v1::ChooseRequest> reply = lease_.Exchange(message, patience);
  if (reply.ok() || reply.status() == Stopping()) return reply;
  const Seconds after = Clock::now() - start;
  const Status fault = Within("last for " + instance_.label(), reply.status());
  if (absl::IsInternal(fault)) crashes_.Add(running, after, fault);
  if (absl::IsUnavailable(fault))
    vanishings_.Add(running, after, absl::InternalError(fault.message()));
  if (absl::IsDeadlineExceeded(fault)) timeouts_.Add(running, after, fault);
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
  if (!ClearanceFor(Preparing()).clearance().has_refusal()) Acquit(Preparing());
  const bool disturbed = resources().devices.monitor().Read(device()).throttled ||
                         resources().devices.turns().Crowded(device());
  std::vector<v1::Trial> trials(report.trials().begin(), report.trials().end());
  for (v1::Trial& trial : trials) {
    trial.set_disturbed((trial.disturbed() || disturbed) && !trial.has_failure());
    if (trial.has_failure()) {
      trial.mutable_failure()->set_cause(Printable(trial.failure().cause()));
    } else if (round.stage == v1::STAGE_SCREEN) {
      Acquit(trial.strategy());
    }
  }
  return trials;
}

LeasedMeasurer::Strikes::Strikes(storage::Store& store, std::string key, int limit)
    : store_(store), key_(std::move(key)), limit_(limit) {
  for (const v1::Trial& trial : store.Trials(key_)) trials_[StrategyText(trial.strategy())] = trial;
}

// The strikes are the samples of a trial that was disturbed.
void LeasedMeasurer::Strikes::Add(const v1::Strategy& strategy, Seconds after,
                                  const Status& fault) {
  const v1::Trial* const earlier = Find(strategy);
  v1::Trial trial = earlier != nullptr ? *earlier : v1::Trial();
  *trial.mutable_strategy() = strategy;
  trial.set_disturbed(true);
  trial.add_samples_us(after.count() * 1e6);
  if (trial.samples_us_size() >= limit_)
    *trial.mutable_failure() = FailureOf(Within(fmt::format("{} times in a row", limit_), fault));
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

}  // namespace hone::server
