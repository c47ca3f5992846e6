#include "server/live/explorations.h"

#include <fmt/format.h>

#include <algorithm>

#include "base/hash.h"
#include "tuning/measure/trial.h"
#include "tuning/problem/names.h"
#include "tuning/search/prediction.h"
#include "tuning/verdict/verdict.h"

namespace hone::server {
namespace {

constexpr int kMaxExplored = 256;
constexpr int kRankedChoices = 8;

// The size of `strategies` if there is none.
size_t IndexOf(const std::vector<v1::Strategy>& strategies, const std::string& name) {
  return std::ranges::find(strategies, name, &v1::Strategy::name) - strategies.begin();
}

std::string WinnerOf(const storage::VerdictPtr& verdict) {
  return verdict ? verdict->Head().ranking(0).strategy().name() : "";
}

// An inherited verdict may be about other strategies.
StatusOr<storage::VerdictPtr> IfAmong(const std::vector<v1::Strategy>& strategies,
                                      storage::VerdictPtr verdict) {
  if (!verdict || IndexOf(strategies, WinnerOf(verdict)) < strategies.size()) return verdict;
  if (!verdict->pinned()) return nullptr;
  return PinRefused(verdict->Head(), absl::NotFoundError("it has no such strategy"));
}

v1::ExploreResponse TurnOf(const std::string& strategy, int calls, const std::string& best) {
  v1::ExploreResponse turn;
  turn.set_strategy(strategy);
  turn.set_calls(calls);
  turn.set_best(best);
  return turn;
}

}  // namespace

StatusOr<v1::ExploreResponse> Explorations::Explore(const v1::ExploreRequest& request,
                                                    const Caller& caller) {
  HONE_ASSIGN_OR_RETURN(const v1::Offer offer, OfferOf(request));
  HONE_ASSIGN_OR_RETURN(const CheckedQuery query, checker_.Check(offer, caller.user));
  const std::string& key = query.key();
  Strategies strategies;
  for (const v1::Candidates& table : offer.candidates())
    strategies.push_back(MakeStrategy(v1::STRATEGY_KIND_CUSTOM, table.name()));
  const bool learns = MayMeasure(query).ok();
  const size_t ran = IndexOf(strategies, request.ran());
  HONE_ASSIGN_OR_RETURN(const bool drifted, Observe(query, request, strategies));

  const std::lock_guard lock(mutex_);
  HONE_ASSIGN_OR_RETURN(const storage::VerdictPtr stored,
                        IfAmong(strategies, finder_.Exact(query.instance)));
  std::optional<Resolution> held = jobs_.Held(query.job, key);
  if (stored && (!query.job.empty() || stored->pinned() || !learns)) {
    HONE_ASSIGN_OR_RETURN(held, jobs_.Hold(query.job, key, {stored, v1::SOURCE_CACHE}));
  }
  if (stored) stored->Touch();
  const std::string winner = WinnerOf(held ? held->verdict : stored);
  const auto* const known = explorations_.Find(key);
  std::shared_ptr<Exploration> exploration =
      known != nullptr && (*known)->stored == stored ? *known : nullptr;
  // A failure ends a turn, so one that has nothing else follows another, or begins a process.
  const bool broke = request.failures() > 0 && request.failures() == request.calls() &&
                     (!exploration || exploration->explorer.settled());
  const bool races = (drifted || broke) && !winner.empty() && request.ran() == winner;
  if (!winner.empty() && (held || (!exploration && !races))) return TurnOf(winner, 0, winner);

  if (!exploration || races) {
    const size_t first = FirstGuess(query, request, strategies);
    if (!learns) return TurnOf(strategies[first].name(), 0, strategies[first].name());
    if (races) ++parts_.counters.retunes;
    exploration = std::make_shared<Exploration>(Explorer(strategies, first, races), stored);
    explorations_.Put(key, exploration, 8 + strategies.size());
  } else if (learns && ran < strategies.size()) {
    std::vector<double> samples_us(request.samples_size());
    std::ranges::transform(request.samples(), samples_us.begin(), &v1::Sample::duration_us);
    exploration->explorer.Tell(ran, samples_us, request.calls(),
                               std::clamp<int64_t>(request.failures(), 0, request.calls()));
    SaveIfNew(query, caller, strategies, *exploration);
  }
  const Explorer::Turn turn = exploration->explorer.Ask();
  return TurnOf(strategies[turn.strategy].name(), turn.calls,
                strategies[exploration->explorer.best()].name());
}

// Counts a caller's first request, and profiles a later one's turn. Returns whether that drifted.
StatusOr<bool> Explorations::Observe(const CheckedQuery& query, const v1::ExploreRequest& request,
                                     const Strategies& strategies) {
  const ProblemInstance& instance = query.instance;
  const size_t ran = IndexOf(strategies, request.ran());
  if (ran == strategies.size()) {
    const bool hit = finder_.Exact(instance) || parts_.fleet.ReadThrough(instance.key().id());
    parts_.counters.by_operation.Add(instance, {.hits = hit ? 1 : 0, .misses = hit ? 0 : 1});
    return false;
  }
  if (query.user.role < Role::kTune) return false;
  const Calls calls{strategies[ran], v1::RUNNER_CALLER, request.calls(), request.samples()};
  HONE_RETURN_IF_ERROR(CheckCalls(calls));
  return profiles_.Add(instance, calls).drifted;
}

StatusOr<v1::Offer> Explorations::OfferOf(const v1::ExploreRequest& request) const {
  std::vector<std::string> names(request.strategies().begin(), request.strategies().end());
  if (names.empty()) {
    names = {"sequential", "simd", "parallel"};
    if (!parts_.resources.devices.all().preferred().empty())
      names.insert(names.end(), {"gpu", "hybrid"});
  }
  if (names.size() > kMaxExplored || std::set(names.begin(), names.end()).size() != names.size())
    return BadInput("there can be {} strategies, and each needs a name of its own", kMaxExplored);
  v1::Offer offer;
  *offer.mutable_query() = request.query();
  offer.mutable_query()->clear_device();
  offer.mutable_query()->mutable_device()->set_kind(v1::DEVICE_KIND_MACHINE);
  offer.set_checksum(Hash(fmt::format("once\n{}", fmt::join(names, "\n"))));
  for (const std::string& name : names) offer.add_candidates()->set_name(name);
  return offer;
}

// What won here or nearby; else among the usual strategies the one for this size.
size_t Explorations::FirstGuess(const CheckedQuery& query, const v1::ExploreRequest& request,
                                const Strategies& strategies) const {
  std::vector<std::string> guesses = {WinnerOf(parts_.store.Latest(query.key()))};
  for (const Prediction& prediction : parts_.catalog.Predictions(query.instance))
    guesses.push_back(prediction.strategy->name());
  if (request.strategies().empty()) {
    // As for an operation that reads each f32 once, and spends a few operations on it.
    const auto elements = static_cast<double>(std::max<int64_t>(request.elements(), 0));
    guesses.push_back(NameOf(KindBySize({.operations = 8 * elements, .bytes_read = 4 * elements},
                                        query.device.environment(), true)));
  }
  for (const std::string& guess : guesses) {
    if (IndexOf(strategies, guess) < strategies.size()) return IndexOf(strategies, guess);
  }
  return 0;
}

void Explorations::SaveIfNew(const CheckedQuery& query, const Caller& caller,
                             const Strategies& strategies, Exploration& exploration) const {
  const Explorer& explorer = exploration.explorer;
  if (!explorer.settled() || strategies[explorer.best()].name() == WinnerOf(exploration.stored))
    return;
  const std::vector<v1::Trial> trials = explorer.Trials();
  v1::Verdict verdict;
  for (const v1::Trial& trial : trials) {
    if (trial.has_failure()) break;
    if (trial.strategy().name() == strategies.front().name())
      verdict.set_default_time_us(MedianUs(trial));
    if (verdict.ranking_size() == kRankedChoices) continue;
    v1::Ranked& ranked = *verdict.add_ranking();
    *ranked.mutable_strategy() = trial.strategy();
    ranked.set_time_us(MedianUs(trial));
    ranked.set_spread_us(SpreadUs(trial));
  }
  *verdict.mutable_default_strategy() = strategies.front();
  verdict.set_level(query.level);
  verdict.set_trials(static_cast<int>(trials.size()));
  verdict.set_requested_by(caller.name());
  verdict.set_why_won("no other was clearly faster in real calls");
  verdict.set_why_stopped("each strategy had the calls that its nearness to the best deserves");
  const std::string& key = query.key();
  parts_.store.AddTrials(key, trials);
  exploration.stored = SaveVerdict(parts_, query.instance, std::move(verdict), {});
  parts_.fleet.Share(key);
}

}  // namespace hone::server
