#include "client/cpp/autotuner.h"

#include <algorithm>
#include <ranges>

#include "base/hash.h"
#include "client/cpp/local_measurer.h"
#include "kernels/launch/gpus.h"
#include "tuning/loop.h"
#include "tuning/offer.h"
#include "tuning/text.h"
#include "tuning/trial.h"

namespace hone {
namespace {

constexpr size_t kKeptPicks = 16384;
constexpr std::chrono::seconds kStandInFor(1);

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

Status AddCandidates(v1::Offer& offer, Entrants& entrants) {
  HONE_ASSIGN_OR_RETURN(std::vector<Entry> entries, entrants.List());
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
      const StatusOr<bool> admitted = asked.ok() ? entrants.Admits(strategy) : false;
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
  return SubjectOf(offer, {}).status();
}

Pick PickOf(const v1::Answer& answer) {
  return {answer.strategy(), answer.source(), answer.time_us()};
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

}  // namespace

Autotuner::Autotuner(Config config, StatusOr<Connection> connection, Warn warn)
    : config_(std::move(config)),
      connection_(std::move(connection)),
      warn_(std::move(warn)),
      picks_(kKeptPicks) {}

const StatusOr<Autotuner*>& Autotuner::Shared() {
  static const auto* const kShared = new StatusOr<Autotuner*>([]() -> StatusOr<Autotuner*> {
    HONE_ASSIGN_OR_RETURN(const Config config, LoadConfig());
    return new Autotuner(config, Connection::Open(config), [](const std::string& message) {
      fmt::print(stderr, "hone: {}\n", message);
    });
  }());
  return *kShared;
}

PickPtr Autotuner::Find(std::string_view memo) {
  const std::lock_guard lock(mutex_);
  const Kept* kept = picks_.Find(memo);
  if (kept == nullptr) return nullptr;
  return kept->pick->source != v1::SOURCE_DEFAULT || Clock::now() < kept->until ? kept->pick
                                                                                : nullptr;
}

StatusOr<PickPtr> Autotuner::Choose(const std::string& memo, const Contest& contest,
                                    Entrants& entrants) {
  if (PickPtr known = Find(memo)) return known;
  const auto keep = [&](Pick pick) {
    auto kept = std::make_shared<const Pick>(std::move(pick));
    const std::lock_guard lock(mutex_);
    picks_.Put(memo, {kept, Clock::now() + kStandInFor});
    return kept;
  };

  HONE_ASSIGN_OR_RETURN(v1::Offer offer, OfferOf(contest));
  Status daemon = connection_.status();
  if (daemon.ok() && !contest.rules.agree) {
    const StatusOr<v1::Answer> stored = connection_->Choose(offer);
    if (stored.ok()) {
      HONE_ASSIGN_OR_RETURN(const bool admitted, entrants.Admits(stored->strategy()));
      if (admitted) return keep(PickOf(*stored));
      offer.set_force(true);
    } else if (!absl::IsNotFound(stored.status())) {
      daemon = stored.status();
    }
  }

  HONE_RETURN_IF_ERROR(Within(contest.name, AddCandidates(offer, entrants)));
  if (contest.stream && IsCapturing(*contest.stream))
    return std::make_shared<const Pick>(Pick{SpaceOf(offer)[0]});
  HONE_ASSIGN_OR_RETURN(Pick pick, Measure(contest, offer, entrants, daemon));
  return keep(std::move(pick));
}

StatusOr<v1::Offer> Autotuner::OfferOf(const Contest& contest) const {
  v1::Problem problem;
  problem.set_operation(Printable(contest.name));
  for (const auto& [name, value] : contest.key)
    (*problem.mutable_attributes())[Printable(name)] = Printable(value);

  v1::Offer offer;
  v1::Query& query = *offer.mutable_query();
  *query.mutable_problem() = std::move(problem);
  query.set_job(config_.job);
  query.set_level(contest.rules.level == v1::LEVEL_UNSPECIFIED ? config_.level
                                                               : contest.rules.level);
  query.set_timing_mode(contest.rules.timing_mode);
  query.mutable_device()->set_kind(contest.stream ? v1::DEVICE_KIND_GPU : v1::DEVICE_KIND_CPU);
  if (contest.stream) {
    HONE_ASSIGN_OR_RETURN(*query.mutable_device()->mutable_uuid(), CurrentGpu());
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

// `daemon` says why there is none, if that is known.
StatusOr<Pick> Autotuner::Measure(const Contest& contest, const v1::Offer& offer,
                                  Entrants& entrants, Status daemon) {
  std::optional<LocalMeasurer> local;  // A process that only waits allocates nothing.
  const auto measurer = [&]() -> StatusOr<LocalMeasurer*> {
    if (local) return &*local;
    HONE_ASSIGN_OR_RETURN(std::unique_ptr<Gauges> gauges,
                          contest.stream
                              ? gauge_maker_.Make(*contest.stream, config_.memory_reserve_mib << 20)
                              : NewHostGauges());
    return &local.emplace(entrants, contest.rules, std::move(gauges),
                          contest.has_reference
                              ? MakeStrategy(v1::STRATEGY_KIND_CUSTOM, kReferenceName)
                              : SpaceOf(offer)[0]);
  };

  StatusOr<Pick> pick;
  if (daemon.ok() && !contest.rules.agree) {
    pick = TuneWithDaemon(*connection_, offer, measurer);
    const bool queue_full = absl::IsResourceExhausted(pick.status()) && !local;
    if (absl::IsUnavailable(pick.status()) || absl::IsAborted(pick.status()) ||
        absl::IsPermissionDenied(pick.status()) || queue_full)
      daemon = pick.status();
  }
  if (!daemon.ok() || contest.rules.agree) {
    if (!contest.rules.agree && !warned_.exchange(true))
      warn_(fmt::format("tuning in this process, and sharing nothing: {}", MessageOf(daemon)));
    HONE_ASSIGN_OR_RETURN(LocalMeasurer* const alone, measurer());
    pick = TuneAlone(offer, *alone, contest.rules.agree != nullptr);
  }
  if (!pick.ok() || !local) return pick;

  pick->trials = local->Trials();
  const auto is_wrong = [](const v1::Trial& trial) {
    return trial.failure().kind() == v1::FAILURE_KIND_WRONG;
  };
  if (const auto wrong = std::ranges::find_if(pick->trials, is_wrong);
      wrong != pick->trials.end()) {
    warn_(
        fmt::format("{}{}: {} of {} candidates were rejected as wrong, such as {} ({}); if they "
                    "may differ, set the tolerance",
                    contest.name, PairsText(offer.query().problem().attributes()),
                    std::ranges::count_if(pick->trials, is_wrong), pick->trials.size(),
                    StrategyText(wrong->strategy()), wrong->failure().cause()));
  }
  return pick;
}

}  // namespace hone
