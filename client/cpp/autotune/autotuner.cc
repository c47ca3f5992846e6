#include "client/cpp/autotune/autotuner.h"

#include <algorithm>
#include <ranges>

#include "base/hash.h"
#include "base/loaded_code.h"
#include "client/cpp/autotune/local_measurer.h"
#include "client/cpp/transport/pending_call.h"
#include "kernels/launch/gpus.h"
#include "tuning/family/offer.h"
#include "tuning/measure/loop.h"
#include "tuning/measure/trial.h"
#include "tuning/problem/text.h"

namespace hone {
namespace {

using internal::BoundCandidates;
using internal::Entry;
using internal::LocalMeasurer;
using internal::PendingCall;
using internal::Refusal;
using internal::Verifier;
using internal::Watch;

constexpr size_t kKeptPicks = 16384;
constexpr std::chrono::seconds kStandInFor(1);
constexpr int kRestAfterRefusal = 50;  // Times as long as it took to get there.

// A check costs more than the default, and is wasted on sizes that never come again. So beyond this
// many for a key, it waits for the second call. A server's warm-up has fewer sizes.
constexpr int kEagerChecks = 128;

// A candidate that waits for the daemon ends the lease each time that it does so.
constexpr int kFruitlessLeases = 3;

void AddRow(v1::Offer& offer, const v1::Strategy& strategy, int tier) {
  const std::map parameters(strategy.parameters().begin(), strategy.parameters().end());
  v1::Candidates* table =
      offer.candidates().empty() ? nullptr : &*offer.mutable_candidates()->rbegin();
  if (table == nullptr || table->name() != strategy.name() || table->tier() != tier ||
      !std::ranges::equal(table->parameters(), std::views::keys(parameters))) {
    table = offer.add_candidates();
    table->set_name(strategy.name());
    table->set_tier(tier);
    for (const std::string& name : std::views::keys(parameters)) table->add_parameters(name);
  }
  for (const int64_t value : std::views::values(parameters)) table->add_values(value);
}

Status AddCandidates(v1::Offer& offer, BoundCandidates& candidates) {
  HONE_ASSIGN_OR_RETURN(std::vector<Entry> entries, candidates.List());
  const auto rank = [](const Entry& entry) {
    return std::pair(entry.group_priority, entry.priority);
  };
  std::erase_if(entries,
                [](const Entry& entry) { return entry.group_priority < 0 || entry.priority < 0; });
  std::ranges::stable_sort(entries, std::greater(), rank);

  Status asked;
  for (int i = 0, tier = 0; i < std::ssize(entries); ++i) {
    if (i > 0 && rank(entries[i]) != rank(entries[i - 1])) ++tier;
    const Grid grid{MakeStrategy(v1::STRATEGY_KIND_CUSTOM, entries[i].name), entries[i].values};
    Guess first{grid.base};
    for (const auto& [name, values] : grid.values) {
      if (values.empty()) return BadInput("the parameter {} has no values", name);
      (*first.strategy.mutable_parameters())[name] = values.front();
    }
    Space space([&](const v1::Strategy& strategy) {
      const StatusOr<bool> admitted = asked.ok() ? candidates.Admits(strategy) : false;
      asked.Update(admitted.status());
      return admitted.value_or(false) ? std::optional(Drawbacks()) : std::nullopt;
    });
    space.Add(first);
    space.Add(grid);
    HONE_RETURN_IF_ERROR(asked);
    for (size_t row = 0; row < space.size(); ++row) AddRow(offer, space[row], tier);
  }
  if (offer.candidates().empty())
    return BadInput("its conditions and priorities leave no candidate");
  return InstanceOf(offer, {}).status();
}

Pick PickOf(const v1::Answer& answer) {
  Pick pick{answer.strategy(), answer.source(), answer.time_us()};
  pick.tune_seconds = answer.tune_seconds();
  if (pick.source == v1::SOURCE_DEFAULT) pick.until = Clock::now() + kStandInFor;
  return pick;
}

Pick Anywhere(Pick pick) {
  pick.elsewhere_until = Clock::time_point::max();
  return pick;
}

bool IsSame(const v1::Strategy& one, const v1::Strategy& other) {
  return StrategyText(one) == StrategyText(other);
}

bool IsCaptured(const Contest& contest) {
  return contest.stream && kernels::IsCapturing(*contest.stream);
}

// Whether it is the pick for this call's values too.
StatusOr<bool> Holds(const PickPtr& pick, const Contest& contest,
                     const std::function<Status(std::span<double>)>& agree) {
  if (!pick || !pick->watch) return pick != nullptr;
  return pick->watch->Covers(contest.tensors, contest.stream, agree);
}

// Fails with kAborted if leases keep ending before anything new has run.
StatusOr<Pick> TuneWithDaemon(const Connection& daemon, const v1::Offer& offer,
                              const std::function<StatusOr<LocalMeasurer*>()>& measurer) {
  size_t tried = 0;
  size_t tried_before = 0;
  const auto measure = [&](const v1::Assignment& assignment,
                           const Connection::Clear& clear) -> StatusOr<v1::Report> {
    HONE_ASSIGN_OR_RETURN(LocalMeasurer* const local, measurer());
    local->Prepare(std::vector(assignment.prepare().begin(), assignment.prepare().end()));
    const StatusOr<std::vector<v1::Trial>> trials = local->Measure(
        {.stage = assignment.stage(),
         .strategies = {assignment.strategies().begin(), assignment.strategies().end()},
         .samples = assignment.samples(),
         .cutoff = assignment.cutoff_us()},
        clear);
    tried = local->tried();
    HONE_RETURN_IF_ERROR(trials.status());
    v1::Report report;
    report.mutable_trials()->Assign(trials->begin(), trials->end());
    return report;
  };
  const PendingCall pending;  // One for all leases, or two threads would end each other's in turn.
  for (int fruitless = 0;; tried_before = tried) {
    const StatusOr<v1::Answer> answer = daemon.Choose(offer, measure);
    if (answer.ok()) return PickOf(*answer);
    if (!absl::IsAborted(answer.status()) ||
        (tried == tried_before && ++fruitless == kFruitlessLeases))
      return answer.status();
  }
}

StatusOr<Pick> TuneAlone(const v1::Offer& offer, LocalMeasurer& measurer, bool in_step) {
  const v1::Level level = offer.query().level();
  Tuner tuner(SpaceOf(offer), {.level = level == v1::LEVEL_UNSPECIFIED ? v1::LEVEL_BALANCED : level,
                               .timeless = in_step});
  HONE_ASSIGN_OR_RETURN(const v1::Verdict verdict,
                        RunTune(tuner, measurer, [](const v1::Progress&) { return OkStatus(); }));
  return Pick{verdict.ranking(0).strategy(), v1::SOURCE_TUNED, verdict.ranking(0).time_us()};
}

StatusOr<v1::Offer> OfferOf(const Contest& contest, const Config& config) {
  v1::Problem problem;
  problem.set_operation(Printable(contest.name));
  for (const auto& [name, value] : contest.key)
    (*problem.mutable_attributes())[Printable(name)] = Printable(value);

  v1::Offer offer;
  v1::Query& query = *offer.mutable_query();
  *query.mutable_problem() = std::move(problem);
  query.set_job(config.job);
  query.set_job_is_local(config.job_is_local);
  query.set_frozen(config.frozen);
  query.set_level(contest.rules.level == v1::LEVEL_UNSPECIFIED ? config.level
                                                               : contest.rules.level);
  query.set_timing_mode(contest.rules.timing_mode);
  query.mutable_device()->set_kind(contest.stream ? v1::DEVICE_KIND_GPU : v1::DEVICE_KIND_CPU);
  if (contest.stream) {
    HONE_ASSIGN_OR_RETURN(*query.mutable_device()->mutable_uuid(), kernels::CurrentGpu());
  }
  offer.set_default_meanwhile(!contest.rules.wait);

  // What passed under a loose tolerance is no answer under a tight one.
  const std::optional<Tolerance>& tolerance = contest.rules.tolerance;
  const auto sound = [](std::optional<double> bound) { return bound.value_or(0) >= 0; };
  if (tolerance && (!sound(tolerance->relative) || !sound(tolerance->absolute)))
    return BadInput("{}: a tolerance must be zero or more", contest.name);
  offer.set_checksum(
      Hash(tolerance ? fmt::format("{}\n{} {}", contest.code, tolerance->relative.value_or(-1),
                                   tolerance->absolute.value_or(-1))
                     : contest.code));
  return offer;
}

}  // namespace

// Finds what is to run for one call.
class Autotuner::Attempt {
 public:
  Attempt(Autotuner& tuner, const Contest& contest, BoundCandidates& candidates, v1::Offer offer)
      : tuner_(tuner), contest_(contest), candidates_(candidates), offer_(std::move(offer)) {}

  StatusOr<Pick> Run(const std::string& memo, const Watch* earlier) {
    const std::string winners_memo = "winner " + memo;
    PickPtr winner = tuner_.Find(winners_memo);
    if (winner && !contest_.rules.tolerance) return Anywhere(*winner);
    const std::optional<Checks> checks = tuner_.ChecksOf(memo);
    const bool pinned = winner && winner->source == v1::SOURCE_PINNED;
    if (!pinned && checks && checks->made >= kEagerChecks &&
        !tuner_.Remembers(memo + contest_.sizes))
      return Defer(checks->fallback);
    HONE_RETURN_IF_ERROR(NoteOccasion(earlier));
    HONE_ASSIGN_OR_RETURN(const std::optional<v1::Answer> stored, LookUp());
    if (stored && !(winner && IsSame(winner->strategy, stored->strategy())))
      winner = tuner_.Keep(winners_memo, PickOf(*stored));
    if (stored && (stored->checked() || !contest_.rules.tolerance))
      return Watched(*winner, !watch_->empty());

    HONE_RETURN_IF_ERROR(Within(contest_.name, AddCandidates(offer_, candidates_)));
    if (winner && IsDefault(winner->strategy)) return Anywhere(*winner);
    if (IsCaptured(contest_))
      return Capture(checks ? checks->fallback : SpaceOf(offer_)[0], earlier);
    if (!winner) {
      StatusOr<Pick> tuned = Tune();
      if (!tuned.ok() || tuned->source == v1::SOURCE_DEFAULT) return OrDefault(std::move(tuned));
      winner = tuner_.Keep(winners_memo, *std::move(tuned));
    }
    StatusOr<Pick> checked = IfItPasses(*winner, memo);
    return winner->source == v1::SOURCE_PINNED ? checked : OrDefault(std::move(checked));
  }

 private:
  const Connection* daemon() const {
    return daemon_status_.ok() && !contest_.rules.agree ? &*tuner_.connection_ : nullptr;
  }

  bool IsDefault(const v1::Strategy& strategy) const {
    return !contest_.has_reference && IsSame(strategy, SpaceOf(offer_)[0]);
  }

  Pick Defer(const v1::Strategy& fallback) const {
    tuner_.WarnOnce(
        "deferred " + contest_.name,
        fmt::format("{} has been checked at {} sizes and values, so new ones run the default until "
                    "they recur; in Python, name a seed or a counter in `varying`",
                    Label(), kEagerChecks));
    return Anywhere({.strategy = fallback, .until = began_});
  }

  Pick Capture(const v1::Strategy& fallback, const Watch* earlier) const {
    if (earlier != nullptr && earlier->distrusts_captures())
      tuner_.WarnOnce("captured " + contest_.name,
                      fmt::format("{} is captured with its default, because an input had one value "
                                  "throughout at its check; warm it up on random data",
                                  Label()));
    return {.strategy = fallback, .until = began_};
  }

  Status NoteOccasion(const Watch* earlier) {
    if (contest_.rules.tolerance && !IsCaptured(contest_)) {
      HONE_ASSIGN_OR_RETURN(watch_, Watch::Over(contest_.tensors, contest_.stream,
                                                contest_.rules.agree != nullptr, earlier));
    }
    offer_.set_occasion(Hash(fmt::format("{}\n{}\n{}\n{}", contest_.sizes, watch_->Signature(),
                                         contest_.program, CodeIdentity())));
    return OkStatus();
  }

  Pick Watched(Pick pick, bool needs_watch) const {
    if (needs_watch) pick.watch = watch_;
    return pick;
  }

  StatusOr<std::optional<v1::Answer>> LookUp() {
    if (daemon() == nullptr) return std::nullopt;
    StatusOr<v1::Answer> stored = daemon()->Choose(offer_);
    if (absl::IsCancelled(stored.status())) return stored.status();
    if (!stored.ok()) {
      if (!absl::IsNotFound(stored.status())) daemon_status_ = stored.status();
      return std::nullopt;
    }
    HONE_ASSIGN_OR_RETURN(const bool admitted, candidates_.Admits(stored->strategy()));
    if (admitted) return *std::move(stored);
    offer_.set_force(true);
    return std::nullopt;
  }

  // Only now is anything allocated, so a process that only waits for a tune holds nothing.
  StatusOr<LocalMeasurer*> Measurer() {
    if (bench_) return &bench_->measurer;
    const int64_t reserve_bytes = tuner_.config_.memory_reserve_mib << 20;
    HONE_ASSIGN_OR_RETURN(std::unique_ptr<kernels::Gauges> gauges,
                          contest_.stream
                              ? tuner_.gauge_maker_.Make(*contest_.stream, reserve_bytes)
                              : kernels::NewHostGauges());
    bench_ = std::make_unique<Bench>(std::move(gauges), *this);
    return &bench_->measurer;
  }

  StatusOr<Pick> Tune() {
    StatusOr<Pick> pick;
    if (daemon() != nullptr) {
      pick = TuneWithDaemon(*daemon(), offer_, [this] { return Measurer(); });
      const bool queue_full = absl::IsResourceExhausted(pick.status()) && !bench_;
      if (absl::IsUnavailable(pick.status()) || absl::IsAborted(pick.status()) ||
          absl::IsPermissionDenied(pick.status()) || queue_full)
        daemon_status_ = pick.status();
    }
    if (daemon() == nullptr) {
      if (!contest_.rules.agree)
        tuner_.WarnOnce(
            "", "tuning in this process, and sharing nothing: " + MessageOf(daemon_status_));
      HONE_ASSIGN_OR_RETURN(LocalMeasurer* const alone, Measurer());
      pick = TuneAlone(offer_, *alone, contest_.rules.agree != nullptr);
    }
    if (pick.ok() && bench_) {
      pick->trials = bench_->measurer.Trials();
      WarnOfWrongOnes(pick->trials);
    }
    return pick;
  }

  void WarnOfWrongOnes(const std::vector<v1::Trial>& trials) const {
    const auto is_wrong = [](const v1::Trial& trial) {
      return trial.failure().kind() == v1::FAILURE_KIND_WRONG;
    };
    const auto wrong = std::ranges::find_if(trials, is_wrong);
    if (wrong == trials.end()) return;
    tuner_.warn_(
        fmt::format("{}: {} of {} candidates were rejected as wrong, such as {} ({}); if they "
                    "may differ, set the tolerance",
                    Label(), std::ranges::count_if(trials, is_wrong), trials.size(),
                    StrategyText(wrong->strategy()), wrong->failure().cause()));
  }

  // After a tune in this process, that runs nothing.
  StatusOr<Pick> IfItPasses(const Pick& winner, const std::string& memo) {
    if (!contest_.rules.tolerance || IsDefault(winner.strategy)) return winner;
    HONE_RETURN_IF_ERROR(Measurer().status());
    Verifier& verifier = bench_->verifier;
    HONE_RETURN_IF_ERROR(verifier.MeetReference());
    tuner_.CountCheck(memo, verifier.default_strategy());
    const StatusOr<v1::Trial> trial = verifier.Verify(winner.strategy);
    HONE_ASSIGN_OR_RETURN(const bool failed,
                          verifier.OnAnyRank(!trial.ok() || trial->has_failure()));
    HONE_RETURN_IF_ERROR(trial.status());
    if (failed) {
      const std::string why = trial->has_failure() ? OutcomeText(*trial) : "on another rank";
      if (winner.source == v1::SOURCE_PINNED)
        return Error(Code::kFailedPrecondition,
                     "{}: it is pinned to {}, which fails in this call ({}); unpin it", Label(),
                     StrategyText(winner.strategy), why);
      tuner_.WarnOnce(
          "failed " + contest_.name,
          fmt::format(
              "{}: {} has won, but fails in this call ({}); the default runs at these sizes",
              Label(), StrategyText(winner.strategy), why));
      return Pick{verifier.default_strategy()};
    }
    return Passed(winner);
  }

  StatusOr<Pick> Passed(const Pick& winner) {
    Verifier& verifier = bench_->verifier;
    HONE_ASSIGN_OR_RETURN(const bool needs_watch, verifier.OnAnyRank(!watch_->empty()));
    HONE_ASSIGN_OR_RETURN(const bool flat, verifier.OnAnyRank(verifier.check().evidence().flat));
    if (flat && contest_.stream && !contest_.rules.one_kernel) {
      watch_->DistrustCaptures();  // A stored pass would not say so.
    } else if (daemon() != nullptr) {
      v1::Offer report = offer_;
      report.clear_candidates();
      report.clear_force();
      *report.mutable_passed() = winner.strategy;
      daemon()->Choose(report).IgnoreError();  // The next process can check for itself.
    }
    return Watched(winner, needs_watch);
  }

  StatusOr<Pick> OrDefault(StatusOr<Pick> pick) const {
    if (pick.ok() || !bench_) return pick;
    const std::optional<Refusal>& refusal = bench_->verifier.refusal();
    if (!refusal || contest_.rules.timer) return pick;  // The timer has taken over from there.
    tuner_.WarnOnce("refused " + contest_.name,
                    fmt::format("{} is not tuned, and {} runs: {}", Label(),
                                StrategyText(refusal->instead), refusal->reason));
    const Clock::time_point now = Clock::now();
    const int rest = contest_.rules.agree ? 0 : kRestAfterRefusal;  // Ranks' clocks differ.
    const Clock::time_point until =
        refusal->lasts ? Clock::time_point::max() : now + (rest * (now - began_));
    return Pick{.strategy = refusal->instead, .until = until, .elsewhere_until = until};
  }

  std::string Label() const {
    return contest_.name + PairsText(offer_.query().problem().attributes());
  }

  struct Bench {
    Bench(std::unique_ptr<kernels::Gauges> its_gauges, const Attempt& of)
        : gauges(std::move(its_gauges)),
          verifier(of.candidates_, *gauges, of.contest_.rules, of.offer_, of.contest_.has_reference,
                   !of.watch_->empty()),
          measurer(of.candidates_, *gauges, of.contest_.rules, verifier) {}

    std::unique_ptr<kernels::Gauges> gauges;
    Verifier verifier;
    LocalMeasurer measurer;
  };

  Autotuner& tuner_;
  const Contest& contest_;
  BoundCandidates& candidates_;
  v1::Offer offer_;
  const Clock::time_point began_ = Clock::now();
  Status daemon_status_ = tuner_.connection_.status();  // Why there is no daemon, if that is known.
  std::shared_ptr<Watch> watch_ = std::make_shared<Watch>();
  std::unique_ptr<Bench> bench_;
};

Autotuner::Autotuner(Config config, StatusOr<Connection> connection, Warn warn)
    : config_(std::move(config)),
      connection_(std::move(connection)),
      warn_(std::move(warn)),
      picks_(kKeptPicks),
      checks_(kKeptPicks) {
  for (const std::string& warning : config_.warnings) warn_(warning);
}

const StatusOr<Autotuner*>& Autotuner::Shared() {
  static const auto* const kShared = new StatusOr<Autotuner*>([]() -> StatusOr<Autotuner*> {
    HONE_ASSIGN_OR_RETURN(const Config config, LoadConfig());
    return new Autotuner(config, Connection::Open(config), [](const std::string& message) {
      fmt::print(stderr, "hone: {}\n", message);
    });
  }());
  return *kShared;
}

PickPtr Autotuner::Find(std::string_view memo_and_sizes) {
  const std::lock_guard lock(mutex_);
  const PickPtr* const kept = picks_.Find(memo_and_sizes);
  if (kept == nullptr) return nullptr;
  return (*kept)->source != v1::SOURCE_DEFAULT || Clock::now() < (*kept)->until ? *kept : nullptr;
}

StatusOr<PickPtr> Autotuner::Choose(const std::string& memo, const Contest& contest,
                                    BoundCandidates& candidates) {
  if (const Rules& rules = contest.rules; rules.agree && rules.tolerance && !rules.same_sizes) {
    HONE_ASSIGN_OR_RETURN(Pick pick, ChooseWithRanks(memo, contest, candidates));
    pick.until = pick.elsewhere_until = Clock::now();  // The next call must ask again.
    return std::make_shared<const Pick>(std::move(pick));
  }
  const PickPtr known = Find(memo + contest.sizes);
  HONE_ASSIGN_OR_RETURN(const bool holds, Holds(known, contest, contest.rules.agree));
  if (holds) return known;
  const std::string elsewhere = "elsewhere " + memo;
  if (const PickPtr any = Find(elsewhere); any && !Remembers(memo + contest.sizes)) {
    Pick pick = *any;
    if (pick.source == v1::SOURCE_DEFAULT) pick.until = Clock::now();
    return Keep(memo + contest.sizes, std::move(pick));
  }
  HONE_ASSIGN_OR_RETURN(Pick pick, ChooseAnew(memo, contest, candidates, known));
  if (Clock::now() < pick.elsewhere_until) {
    Pick any = pick;
    any.until = pick.elsewhere_until;
    Keep(elsewhere, std::move(any));
  }
  return Keep(memo + contest.sizes, std::move(pick));
}

// All must run one candidate, and none can run a check alone. So they go by the least sure of them.
StatusOr<Pick> Autotuner::ChooseWithRanks(const std::string& memo, const Contest& contest,
                                          BoundCandidates& candidates) {
  constexpr double kPassed = 0;
  constexpr double kFailed = 1;
  constexpr double kUnchecked = 2;
  if (IsCaptured(contest)) return ChooseAnew(memo, contest, candidates, {});  // Nobody is asked.
  const std::string owns_memo = "rank " + memo + contest.sizes;
  const PickPtr own = Find(owns_memo);
  HONE_ASSIGN_OR_RETURN(const bool holds, Holds(own, contest, {}));
  double doubt = kUnchecked;
  if (holds) doubt = own->source == v1::SOURCE_DEFAULT ? kFailed : kPassed;
  HONE_RETURN_IF_ERROR(contest.rules.agree({&doubt, 1}));
  if (!holds || doubt == kUnchecked) {
    HONE_ASSIGN_OR_RETURN(Pick pick, ChooseAnew(memo, contest, candidates, own));
    if (!holds) Keep(owns_memo, pick);
    return pick;
  }
  const std::optional<Checks> checks = ChecksOf(memo);
  return doubt == kFailed && checks ? Pick{checks->fallback} : *own;
}

StatusOr<Pick> Autotuner::ChooseAnew(const std::string& memo, const Contest& contest,
                                     BoundCandidates& candidates, const PickPtr& earlier) {
  HONE_ASSIGN_OR_RETURN(v1::Offer offer, OfferOf(contest, config_));
  return Attempt(*this, contest, candidates, std::move(offer))
      .Run(memo, earlier ? earlier->watch.get() : nullptr);
}

bool Autotuner::Remembers(const std::string& memo) {
  const std::lock_guard lock(mutex_);
  return picks_.Find(memo) != nullptr;
}

std::optional<Autotuner::Checks> Autotuner::ChecksOf(const std::string& memo) {
  const std::lock_guard lock(mutex_);
  const Checks* const checks = checks_.Find(memo);
  return checks != nullptr ? std::optional(*checks) : std::nullopt;
}

void Autotuner::CountCheck(const std::string& memo, const v1::Strategy& fallback) {
  const int made = ChecksOf(memo).value_or(Checks()).made;
  const std::lock_guard lock(mutex_);
  checks_.Put(memo, {made + 1, fallback});
}

PickPtr Autotuner::Keep(std::string memo, Pick pick) {
  auto kept = std::make_shared<const Pick>(std::move(pick));
  const std::lock_guard lock(mutex_);
  picks_.Put(std::move(memo), kept);
  return kept;
}

void Autotuner::WarnOnce(const std::string& topic, const std::string& message) {
  std::unique_lock lock(mutex_);
  if (!warned_.insert(topic).second) return;
  lock.unlock();
  warn_(message);
}

}  // namespace hone
