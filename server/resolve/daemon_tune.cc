#include "server/resolve/daemon_tune.h"

#include <algorithm>
#include <random>

#include "base/machine.h"
#include "server/lease/leased_measurer.h"
#include "server/worker/worker_measurer.h"
#include "tuning/family/plan.h"
#include "tuning/measure/loop.h"
#include "tuning/measure/proxy_measurer.h"
#include "tuning/measure/trial.h"
#include "tuning/problem/names.h"
#include "tuning/problem/text.h"
#include "tuning/verdict/verdict.h"

namespace hone::server {

Status DaemonTune::Run(const std::string& device, Flight& flight,
                       const Scheduler::Checkpoint& checkpoint) {
  const auto needless = [&] { return order_.needless && order_.needless(); };
  if (!tuner_ && needless()) return OkStatus();
  if (!claim_) {
    StatusOr<Fleet::Claim> claim = parts_.fleet.Take(order_.instance.key().id());
    if (!claim.ok()) return Scheduler::Elsewhere();
    claim_ = *std::move(claim);
    if (claim_ && needless()) {
      claim_.reset();
      return OkStatus();
    }
  }
  parts_.resources.in_background = !flight.followed();
  Status status = Measure(device, flight, checkpoint);
  // A caller who has joined it meanwhile is not held to the background's share of memory.
  if (absl::IsResourceExhausted(status) && parts_.resources.in_background && flight.followed()) {
    parts_.resources.in_background = false;
    tuner_.reset();
    status = Measure(device, flight, checkpoint);
  }
  // Other nodes' callers must not wait for a tune that goes on only when this card is free.
  if (!absl::IsAborted(status) || !flight.followed()) claim_.reset();
  return status;
}

Status DaemonTune::Measure(const std::string& device, Flight& flight,
                           const Scheduler::Checkpoint& checkpoint) {
  const ProblemInstance& instance = order_.instance;
  Status paused;
  const auto measure = [&]() -> StatusOr<v1::Verdict> {
    const Clock::time_point start = Clock::now();
    if (!tuner_) Settle();
    HONE_ASSIGN_OR_RETURN(const std::unique_ptr<DeviceMeasurer> measurer, NewMeasurer(device));
    if (!tuner_) {
      LearnCeilings(device, *measurer);
      Begin(start);
    }
    const auto report = [&](const v1::Progress& progress) {
      parts_.store.AddTrials(instance.key().id(),
                             std::vector(progress.trials().begin(), progress.trials().end()));
      parts_.counters.trials += progress.trials_size();
      parts_.log.Round(instance.label(), progress);
      flight.Publish(progress);
      return paused = checkpoint(measurer->device_time(),
                                 std::ranges::any_of(progress.trials(), &v1::Trial::disturbed));
    };
    if (!proxy_) return RunTune(*tuner_, *measurer, report);
    ProxyMeasurer scaled(*proxy_, *measurer);
    return RunTune(*tuner_, scaled, report);
  };

  StatusOr<v1::Verdict> verdict = measure();
  if (!paused.ok() || verdict.status() == Stopping()) return verdict.status();
  if (!verdict.ok()) {
    parts_.log.Failed(instance.label(), verdict.status());
    return Within(instance.label(), verdict.status());
  }
  Save(*std::move(verdict), device);
  return OkStatus();
}

StatusOr<std::unique_ptr<DeviceMeasurer>> DaemonTune::NewMeasurer(const std::string& device) const {
  if (order_.lease)
    return std::make_unique<LeasedMeasurer>(order_.instance, device, parts_.resources, parts_.store,
                                            *order_.lease);
  if (order_.new_measurer) return order_.new_measurer();
  HONE_RETURN_IF_ERROR(parts_.resources.devices.CheckTunable(device));
  auto measurer = std::make_unique<WorkerMeasurer>(proxy_ ? proxy_->instance() : order_.instance,
                                                   device, parts_.resources);
  HONE_RETURN_IF_ERROR(measurer->trouble());
  return measurer;
}

// The GPU's cost models go by the card's ceilings. While a daemon's first tune measures those, the
// compilers begin on an H100's guesses, most of which will stay. A tune can do without.
void DaemonTune::LearnCeilings(const std::string& device, Measurer& measurer) {
  constexpr size_t kLikeliest = 4;
  ProblemInstance& instance = order_.instance;
  if (instance.environment().kind() != v1::DEVICE_KIND_GPU || order_.lease ||
      instance.code().submission)
    return;
  const Devices& devices = parts_.resources.devices;
  if (!devices.CeilingsOf(device)) {
    const Space space = instance.MakeSpace(order_.finalists);
    std::vector<v1::Strategy> likeliest(std::min(space.size(), kLikeliest));
    for (size_t i = 0; i < likeliest.size(); ++i) likeliest[i] = space[i];
    measurer.Prepare(likeliest);
    CompileAhead(space);
    SurveyDevice(device, instance.environment(), parts_.resources).IgnoreError();
  }
  instance.SetCeilings(devices.CeilingsOf(device).value_or(v1::Ceilings()));
}

// Decides on the level, and on the size at which to measure.
void DaemonTune::Settle() {
  TuneOptions& options = order_.options;
  const storage::VerdictPtr stored = parts_.store.Latest(order_.instance.key().id());
  earlier_ = stored ? stored->Head() : v1::Verdict();
  if (stored) options.stored_winner = earlier_.ranking(0).strategy();
  if (!order_.force && !earlier_.incomplete())
    options.level = std::max(options.level, earlier_.level());
  const bool thorough = options.level > v1::LEVEL_BALANCED;
  proxy_ = thorough || order_.lease ? std::nullopt : Proxy::Of(order_.instance);
}

void DaemonTune::Begin(Clock::time_point start) {
  const ProblemInstance& instance = order_.instance;
  TuneOptions& options = order_.options;
  if ((earlier_.provisional() && !order_.force) || !order_.finalists.empty())
    ++parts_.counters.retunes;
  std::ranges::copy(parts_.catalog.Hints(instance), std::back_inserter(options.hints));
  options.seed = std::hash<std::string>()(instance.key().id()) + earlier_.revision();
  options.trusts_default = instance.environment().kind() == v1::DEVICE_KIND_CPU && !order_.lease &&
                           !instance.code().submission;
  Space space = instance.MakeSpace(
      order_.finalists, options.level == v1::LEVEL_FULL ? Breadth::kWhole : Breadth::kLikely);
  // The cost model may rule out what has won a full search.
  if (earlier_.level() == v1::LEVEL_FULL && space.modelled())
    space.Add(Guess{earlier_.ranking(0).strategy()});
  CompileAhead(space);
  tuner_ = std::make_unique<Tuner>(std::move(space), options);

  // Memory that was short then may be free now, and a device that was busy may be quiet. In a
  // client, a candidate can fail because of that process or of that call's arguments.
  std::vector<v1::Trial> trials;
  if (!order_.force) trials = parts_.store.Trials(instance.key().id());
  std::erase_if(trials, [&](const v1::Trial& trial) {
    return LackedMemory(trial) || trial.disturbed() || (order_.lease && trial.has_failure()) ||
           (!proxy_ && !trial.proxy().empty());
  });
  tuner_->Tell(trials, Clock::now() - start);
}

// In a family with a cost model, each module serves many strategies and problems.
void DaemonTune::CompileAhead(const Space& space) const {
  constexpr size_t kLookedAt = 128;
  const ProblemInstance& instance = order_.instance;
  const auto& [time, evaluations] = order_.options.budget;
  if (instance.environment().kind() != v1::DEVICE_KIND_GPU ||
      order_.options.level == v1::LEVEL_MINIMAL || time || evaluations || !space.modelled())
    return;
  std::vector<v1::Plan> plans;
  for (size_t point = 0; point < std::min(space.size(), kLookedAt); ++point) {
    if (StatusOr<v1::Plan> plan = instance.Plan(space[point]); plan.ok())
      plans.push_back(*std::move(plan));
  }
  parts_.resources.modules.CompileAhead(std::move(plans), ModuleCache::TargetOf(instance));
}

v1::Finished DaemonTune::Finish(const v1::Verdict& verdict) const {
  v1::Finished finished;
  if (order_.lease || order_.new_measurer) return finished;
  const ProblemInstance& instance = order_.instance;
  *finished.mutable_asked() = order_.asked;
  if (const auto& submission = instance.code().submission)
    finished.set_definition(submission->definition_hash);
  ModuleCache& modules = parts_.resources.modules;
  const ModuleCache::Target target = ModuleCache::TargetOf(instance);
  for (const v1::Ranked& ranked : verdict.ranking()) {
    StatusOr<v1::Plan> plan = instance.Plan(ranked.strategy());
    if (!plan.ok() || !modules.Complete(*plan, target).ok()) continue;
    for (const v1::Module* module : ModulesOf(*plan))
      (*finished.mutable_recipes())[modules.RecipeOf(*module, target)] = module->hash();
    (*finished.mutable_plans())[StrategyText(ranked.strategy())] = *std::move(plan);
  }
  return finished;
}

void DaemonTune::Save(v1::Verdict verdict, const std::string& device) const {
  const ProblemInstance& instance = order_.instance;
  if (!order_.finalists.empty()) {
    if (!earlier_.ranking().empty() && StrategyText(verdict.ranking(0).strategy()) ==
                                           StrategyText(earlier_.ranking(0).strategy())) {
      parts_.log.Info(instance.label() + ": its live time drifted, and its winner holds");
      return;
    }
    verdict.set_incomplete(earlier_.incomplete());
    verdict.set_constrained(earlier_.constrained() || verdict.constrained());
    verdict.set_why_stopped("only the finalists raced, since the winner's live time had drifted");
  }
  verdict.set_requested_by(order_.requested_by);
  if (verdict.provisional()) verdict.set_disturbed_tunes(earlier_.disturbed_tunes() + 1);
  if (std::optional<v1::Ceilings> ceilings = parts_.resources.devices.CeilingsOf(device)) {
    verdict.mutable_roofline()->set_bytes_per_second(ceilings->bytes_per_second());
    verdict.mutable_roofline()->set_operations_per_second(
        (*ceilings->mutable_operations_per_second())[NameOf(instance.cost().dtype)]);
  }
  const v1::Finished finished = Finish(verdict);
  if (!SaveVerdict(parts_, instance, std::move(verdict), finished)) return;
  parts_.store.Flush();
  parts_.fleet.Share(instance.key().id());
}

storage::VerdictPtr SaveVerdict(const DaemonTune::Parts& parts, const ProblemInstance& instance,
                                v1::Verdict verdict, const v1::Finished& finished) {
  instance.Stamp(verdict);
  verdict.set_created_unix_seconds(time(nullptr));
  v1::Origin& origin = *verdict.mutable_origin();
  origin.set_node(HostName());
  origin.set_fingerprint(fmt::format("{:08x}", std::random_device()()));
  parts.counters.by_operation.Add(instance, {.tunes = 1, .tune_seconds = verdict.tune_seconds()});
  storage::VerdictPtr saved;
  while (!saved) {
    const storage::VerdictPtr latest = parts.store.Latest(instance.key().id());
    if (latest && latest->pinned()) return nullptr;
    const v1::Verdict head = latest ? latest->Head() : v1::Verdict();
    origin.set_generation(head.origin().generation() + (latest && !IsMarked(head) ? 1 : 0));
    saved = parts.store.Replace(latest, verdict, finished);
  }
  parts.log.Tuned(verdict);
  return saved;
}

}  // namespace hone::server
