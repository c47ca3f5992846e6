// What the Autotuner does for a call that it has no pick for.

#include <algorithm>

#include "base/hash.h"
#include "base/loaded_code.h"
#include "client/cpp/autotune/autotuner.h"
#include "client/cpp/autotune/local_measurer.h"
#include "client/cpp/autotune/offering.h"
#include "client/cpp/transport/pending_call.h"
#include "tuning/family/offer.h"
#include "tuning/measure/loop.h"
#include "tuning/measure/trial.h"
#include "tuning/problem/text.h"

namespace hone {
namespace {

using internal::BoundCandidates;
using internal::IsCaptured;
using internal::LocalMeasurer;
using internal::PendingCall;
using internal::Refusal;
using internal::Verifier;
using internal::Watch;

constexpr std::chrono::microseconds kCheapLook(20);

// A check costs more than the default, and is wasted on sizes that never come again. So beyond this
// many for a key, it waits for the second call. A server's warm-up has fewer sizes.
constexpr int kEagerChecks = 128;
constexpr int kEagerSlowChecks = 10;
constexpr std::chrono::milliseconds kSlowCheck(50);  // Beyond ten runs of the default.

// A candidate that waits for the daemon ends the lease each time that it does so.
constexpr int kFruitlessLeases = 3;

Pick PickOf(const v1::Answer& answer) {
  Pick pick{answer.strategy(), answer.source(), answer.time_us()};
  pick.default_time_us = answer.default_time_us();
  pick.tune_seconds = answer.tune_seconds();
  if (pick.source == v1::SOURCE_DEFAULT) pick.until = Clock::now() + internal::kStandInFor;
  return pick;
}

Pick Anywhere(Pick pick) {
  pick.elsewhere_until = Clock::time_point::max();
  return pick;
}

bool IsSame(const v1::Strategy& one, const v1::Strategy& other) {
  return StrategyText(one) == StrategyText(other);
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
  Pick pick{verdict.ranking(0).strategy(), v1::SOURCE_TUNED, verdict.ranking(0).time_us()};
  pick.default_time_us = verdict.default_time_us();
  return pick;
}

}  // namespace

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
    if (!pinned && checks && (checks->made >= kEagerChecks || checks->slow >= kEagerSlowChecks) &&
        !tuner_.Remembers(memo + contest_.sizes))
      return Defer(*checks);
    HONE_RETURN_IF_ERROR(NoteOccasion(earlier));
    HONE_ASSIGN_OR_RETURN(const std::optional<v1::Answer> stored, LookUp());
    if (stored && !(winner && IsSame(winner->strategy, stored->strategy())))
      winner = tuner_.Keep(winners_memo, PickOf(*stored));
    if (stored && (!contest_.rules.tolerance || (stored->checked() && Pays(*winner))))
      return Trusted(*winner);

    HONE_RETURN_IF_ERROR(Within(contest_.name, internal::AddCandidates(offer_, candidates_)));
    if (winner && IsDefault(winner->strategy)) return Anywhere(*winner);
    if (IsCaptured(contest_.stream))
      return Capture(checks ? checks->fallback : SpaceOf(offer_)[0], earlier);
    if (!winner) {
      StatusOr<Pick> tuned = Tune();
      if (!tuned.ok() || tuned->source == v1::SOURCE_DEFAULT) return OrDefault(std::move(tuned));
      winner = tuner_.Keep(winners_memo, *std::move(tuned));
    }
    if (contest_.rules.tolerance && !Pays(*winner)) return Forgo(*winner);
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

  Pick Defer(const Checks& checks) const {
    tuner_.WarnOnce(
        "deferred " + contest_.name,
        fmt::format(
            "{} has been checked at {} sizes and values, so new ones run the default until "
            "they recur; name what changes at each call in `varying`, or in C++ in `Varying`: a "
            "seed, a counter, a learning rate, a log or a few integers such as labels{}",
            Label(), checks.made,
            checks.made < kEagerChecks ? "; `writes` or hone::Pure makes checks quicker" : ""));
    return Anywhere({.strategy = checks.fallback, .until = began_});
  }

  // Whether the winner saves more than it costs to tell where it has passed.
  bool Pays(const Pick& winner) const {
    return contest_.look_us <= std::max<double>(kCheapLook.count(), GainUs(winner));
  }

  Pick Forgo(const Pick& winner) const {
    if (IsDefault(winner.strategy)) return Anywhere(winner);
    tuner_.WarnOnce(
        "forgone " + contest_.name,
        fmt::format(
            "{} runs its default, because {} saves {:.0f} us, and looking through the objects "
            "that a call reaches takes {:.0f} us; pass only what the candidates need",
            Label(), StrategyText(winner.strategy), GainUs(winner), contest_.look_us));
    return Anywhere({.strategy = SpaceOf(offer_)[0]});
  }

  Pick Capture(const v1::Strategy& fallback, const Watch* earlier) const {
    if (earlier != nullptr)
      tuner_.WarnOnce(
          "captured " + contest_.name,
          fmt::format(
              "{} is captured with its default, because a tensor was padded or regular at "
              "its check; warm it up on random data, or set `flat` if that is its real data",
              Label()));
    return {.strategy = fallback, .until = began_};
  }

  Status NoteOccasion(const Watch* earlier) {
    if (contest_.rules.tolerance && !contest_.rules.flat && !IsCaptured(contest_.stream)) {
      HONE_ASSIGN_OR_RETURN(watch_, Watch::Over(contest_.tensors, contest_.stream, earlier));
    }
    offer_.set_occasion(Hash(fmt::format("{}\n{} {}\n{}\n{}", contest_.sizes, contest_.rules.flat,
                                         watch_->Signature(), contest_.program, CodeIdentity())));
    return OkStatus();
  }

  Pick Watched(Pick pick, double gain_us) const {
    watch_->Begin(gain_us);
    pick.watch = watch_;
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
    const char* remedy = "; if that is mere rounding, set the tolerance";
    if (bench_->verifier.has_flat_input())
      remedy = "; if they are right on real data, `hone forget` this key and warm up on such data";
    if (bench_->verifier.HasEffect(wrong->strategy())) remedy = "";
    tuner_.warn_(fmt::format("{}: {} of {} candidates were rejected as wrong, such as {} ({}){}",
                             Label(), std::ranges::count_if(trials, is_wrong), trials.size(),
                             StrategyText(wrong->strategy()), wrong->failure().cause(), remedy));
  }

  StatusOr<Pick> IfItPasses(const Pick& winner, const std::string& memo) {
    if (!contest_.rules.tolerance || IsDefault(winner.strategy)) return winner;
    HONE_RETURN_IF_ERROR(Measurer().status());
    Verifier& verifier = bench_->verifier;
    HONE_RETURN_IF_ERROR(verifier.MeetReference());
    const StatusOr<v1::Trial> trial = verifier.VerifyClosely(winner.strategy);
    // Ranks must all defer at the same size, and their clocks differ.
    const Seconds slow = kSlowCheck + Seconds(10e-6 * winner.default_time_us);
    tuner_.CountCheck(memo, verifier.default_strategy(),
                      !contest_.rules.agree && Clock::now() - began_ > slow);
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
    HONE_ASSIGN_OR_RETURN(const bool is_costly, verifier.OnAnyRank(IsCostlyToWatch()));
    if (is_costly) {
      std::set<void*> flat;
      for (const size_t place : watch_->places()) flat.insert(contest_.tensors[place].buffer.data);
      HONE_ASSIGN_OR_RETURN(const bool cleared, verifier.PassesOnAnyValues(winner.strategy, flat));
      if (!cleared) return Watched(winner, GainUs(winner));  // A stored pass would not say so.
    }
    if (daemon() != nullptr) {
      v1::Offer report = offer_;
      report.clear_candidates();
      report.clear_force();
      *report.mutable_passed() = winner.strategy;
      daemon()->Choose(report).IgnoreError();  // The next process can check for itself.
    }
    return Trusted(winner);
  }

  bool IsCostlyToWatch() const {
    return !watch_->empty() && (contest_.rules.agree || watch_->cost() > kCheapLook);
  }

  Pick Trusted(const Pick& winner) const {
    return watch_->empty() || IsCostlyToWatch() ? winner : Watched(winner, INFINITY);
  }

  // Infinite where the default may not take the winner's place, or was not timed.
  double GainUs(const Pick& winner) const {
    const bool stays = contest_.rules.agree || contest_.has_reference ||
                       winner.source == v1::SOURCE_PINNED || winner.default_time_us == 0;
    return stays ? INFINITY : winner.default_time_us - winner.time_us;
  }

  StatusOr<Pick> OrDefault(StatusOr<Pick> pick) const {
    if (pick.ok() || !bench_) return pick;
    const std::optional<Refusal>& refusal = bench_->verifier.refusal();
    if (!refusal || contest_.rules.timer) return pick;  // The timer has taken over from there.
    tuner_.WarnOnce("refused " + contest_.name,
                    fmt::format("{} is not tuned, and {} runs: {}", Label(),
                                StrategyText(refusal->instead), refusal->reason));
    const Clock::time_point now = Clock::now();
    const int rest = contest_.rules.agree ? 0 : internal::kRestPerEffort;  // Ranks' clocks differ.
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
                   of.contest_.rules.flat || !of.watch_->empty()),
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

StatusOr<Pick> Autotuner::ChooseAnew(const std::string& memo, const Contest& contest,
                                     BoundCandidates& candidates, const PickPtr& earlier) {
  HONE_ASSIGN_OR_RETURN(v1::Offer offer, internal::OfferOf(contest, config_));
  return Attempt(*this, contest, candidates, std::move(offer))
      .Run(memo, earlier ? earlier->watch.get() : nullptr);
}

}  // namespace hone
