#include "tuning/search/tuner.h"

#include <algorithm>
#include <ranges>

#include "tuning/measure/trial.h"
#include "tuning/problem/text.h"

namespace hone {
namespace {

constexpr size_t kBatch = 4;       // The search learns between batches; larger ones waste trials.
constexpr size_t kBulk = 32;       // Where there is nothing to learn.
constexpr size_t kLookAhead = 48;  // Enough to keep a large machine's compilers busy.
constexpr size_t kBulkLookAhead = 192;  // Likewise, while a worker starts. None of it is a guess.
constexpr int kScreenSamples = 3;       // The fewest whose median survives one disturbance.
constexpr double kHopeless = 1.5;       // After one sample this much slower than the best, no more.
constexpr double kGain = 0.01;          // Less than this is within the noise of screening.

constexpr size_t kEntrants = 8;      // The best of the screening, which go on to the race.
constexpr double kContender = 1.15;  // Clocks drift by about a tenth between rounds.
constexpr int kFirstLap = 8;         // The fewest samples that separate strategies 2% apart.
constexpr int kDisturbedRace = 16;   // Its verdict is provisional, and another process is paying.
constexpr size_t kRanked = 8;
constexpr size_t kSameErrors = 64;

using Trials = std::vector<const v1::Trial*>;

std::string TextOf(const v1::Trial* trial) { return StrategyText(trial->strategy()); }

// What one more sample of each would take.
Seconds PassTime(const Trials& trials) {
  double pass_us = 0;
  for (const v1::Trial* trial : trials) {
    pass_us += MedianUs(*trial) / (trial->proxy().empty() ? 1 : trial->growth()) +
               (MedianJoules(*trial) > 0 ? kEnergyWindow.count() * 1e6 : 0);
  }
  return Seconds(pass_us / 1e6);
}

// The first `count` standings, and the best of each name: a caller that cannot use one kind of
// strategy needs the best of another.
Trials Shortlist(const Trials& standings, size_t count) {
  Trials shortlist;
  std::set<std::string> names;
  for (const v1::Trial* trial : standings) {
    if (names.insert(trial->strategy().name()).second || shortlist.size() < count)
      shortlist.push_back(trial);
  }
  return shortlist;
}

Trials Joined(Trials trials, const Trials& others) {
  for (const v1::Trial* other : others) {
    if (other != nullptr && std::ranges::count(trials, other) == 0) trials.push_back(other);
  }
  return trials;
}

std::vector<v1::Strategy> HintsOf(const TuneOptions& options) {
  std::vector<v1::Strategy> hints = options.hints;
  if (options.stored_winner) hints.insert(hints.begin(), *options.stored_winner);
  return hints;
}

}  // namespace

Tuner::Tuner(Space space, const TuneOptions& options)
    : level_(options.level),
      budget_(options.budget),
      trusts_default_(options.trusts_default),
      timeless_(options.timeless),
      effort_(EffortOf(options.search == v1::SEARCH_EXHAUSTIVE ? v1::LEVEL_FULL : level_,
                       space.size())),
      // With no budget, a full search has no use for an order.
      search_(std::move(space),
              level_ == v1::LEVEL_FULL && !budget_.time && !budget_.evaluations
                  ? v1::SEARCH_EXHAUSTIVE
                  : options.search,
              HintsOf(options), options.seed),
      default_strategy_(search_.space().size() == 0 ? v1::Strategy() : search_.space()[0]),
      default_(StrategyText(default_strategy_)),
      stored_(options.stored_winner ? StrategyText(*options.stored_winner) : "") {}

std::optional<Round> Tuner::Ask(const Search::Ready& ready) {
  if (!stage_ || stage_ == v1::STAGE_SCREEN) {
    stage_ = v1::STAGE_SCREEN;
    CallUpReserves();
    if (std::optional<Round> round = Screen(ready)) return round;
    BeginRace();
  }
  if (stage_ == v1::STAGE_RACE) {
    if (std::optional<Round> round = Lap()) return round;
    BeginConfirming();
  }
  if (stage_ == v1::STAGE_CONFIRM) {
    if (std::optional<Round> round = Lap()) return round;
    Decide();
  }
  return std::nullopt;
}

std::vector<v1::Strategy> Tuner::Upcoming() const {
  if (stage_ != v1::STAGE_SCREEN) return {};
  const size_t room = effort_.most - std::min(effort_.most, trials_.size() + last_round_.size());
  size_t count = search_.guided() ? kLookAhead : kBulkLookAhead;
  // Few of a model's later guesses are tried, and compiling them would slow the ones that are.
  if (search_.guided() && search_.modelled() && level_ <= v1::LEVEL_BALANCED)
    count = search_.opening();
  return search_.Likely(std::min({count, room, budget_.evaluations.value_or(SIZE_MAX)}));
}

void Tuner::Tell(std::span<const v1::Trial> trials, Seconds took) {
  if (!timeless_) spent_ += took;
  std::vector<v1::Trial> staged(trials.begin(), trials.end());
  for (v1::Trial& trial : staged) {
    disturbed_ = disturbed_ || trial.disturbed();
    if (stage_) trial.set_stage(*stage_);
  }
  if (stage_ && stage_ != v1::STAGE_SCREEN) {
    race_.Add(staged);
    for (const auto* group : {&race_.dropped(), &race_.runners()}) {
      for (const v1::Trial& trial : *group) trials_[TextOf(&trial)] = trial;
    }
    last_round_.clear();
    for (const v1::Trial& trial : staged) last_round_.push_back(TextOf(&trial));
    return;
  }

  TellScreened(staged);
}

void Tuner::TellScreened(std::span<const v1::Trial> trials) {
  const bool opening = !stage_ || std::isinf(best_) || search_.opening() > 0;
  for (const v1::Trial& trial : trials) {
    if (!search_.Observe(trial)) continue;
    trials_[TextOf(&trial)] = trial;
    const double score = trial.has_failure() ? INFINITY : MedianScore(trial);
    since_gain_ = opening || score < best_ * (1 - kGain) ? 0 : since_gain_ + 1;
    if (score < best_) {
      best_ = score;
      improvements_.emplace_back().set_tried(static_cast<int>(trials_.size()));
      improvements_.back().set_time_us(MedianUs(trial));
    }
    if (stage_ && std::isinf(best_) && trial.failure().kind() == v1::FAILURE_KIND_COMPILE)
      ++compile_errors_[trial.failure().cause()];
  }
}

void Tuner::TellOutOfTime(Seconds took) {
  spent_ += took;
  out_of_time_ = incomplete_ = true;
  why_stopped_ = "the budget ran out before the reference had been computed";
  last_round_.clear();
}

v1::Progress Tuner::Progress() const {
  v1::Progress progress;
  progress.set_stage(stage_.value_or(v1::STAGE_UNSPECIFIED));
  for (const std::string& strategy : last_round_) *progress.add_trials() = trials_.at(strategy);
  progress.set_tried(static_cast<int>(trials_.size()));
  progress.set_planned(progress.tried() +
                       static_cast<int>(stage_ == v1::STAGE_SCREEN ? Wanted() : 0));
  return progress;
}

StatusOr<v1::Verdict> Tuner::Best() const {
  const Trials standings = Standings();
  if (standings.empty()) {
    std::string outcomes;
    std::set<std::string> shown;
    for (const auto& [text, trial] : trials_) {
      if (shown.size() < 4 && shown.insert(OutcomeText(trial)).second)
        outcomes += fmt::format("\n  {}: {}", text, OutcomeText(trial));
    }
    const bool no_room =
        !trials_.empty() && std::ranges::all_of(std::views::values(trials_), LackedMemory);
    return Error(no_room ? Code::kResourceExhausted : Code::kFailedPrecondition,
                 "none of the {} candidates passed{}", trials_.size(), outcomes);
  }

  v1::Verdict verdict;
  Trials ranked = Joined(Shortlist(standings, kRanked), {Passed(default_)});
  for (const std::string& strategy : raced_) ranked = Joined(ranked, {Passed(strategy)});
  // One that was only screened lets a reader bring all stored screenings to the verdict's pace.
  const auto screened = std::ranges::find(standings, v1::STAGE_SCREEN, &v1::Trial::stage);
  if (screened != standings.end()) ranked = Joined(ranked, {*screened});
  for (const v1::Trial* trial : standings) {
    if (std::ranges::count(ranked, trial) == 0) continue;
    v1::Ranked& entry = *verdict.add_ranking();
    *entry.mutable_strategy() = trial->strategy();
    entry.set_time_us(MedianUs(*trial));
    entry.set_spread_us(SpreadUs(*trial));
    entry.set_joules(MedianJoules(*trial));
    entry.set_tied(trial != standings.front() && tied_.contains(TextOf(trial)));
  }
  if (const v1::Trial* trial = Passed(default_)) verdict.set_default_time_us(MedianUs(*trial));
  *verdict.mutable_default_strategy() = default_strategy_;
  verdict.set_proxy(standings.front()->proxy());
  verdict.set_level(level_);
  verdict.set_incomplete(incomplete_);
  verdict.set_provisional(disturbed_);
  verdict.set_constrained(std::ranges::any_of(std::views::values(trials_), LackedMemory));
  verdict.set_trials(static_cast<int>(trials_.size()));
  verdict.set_tune_seconds(spent_.count());
  verdict.set_limit_us(limit_us_);
  verdict.mutable_improvements()->Assign(improvements_.begin(), improvements_.end());
  verdict.set_why_won(why_won_);
  verdict.set_why_stopped(why_stopped_);
  return verdict;
}

// An error that every candidate has had is in the source, and the rest of the space has it too.
bool Tuner::Hopeless() const {
  return std::isinf(best_) && compile_errors_.size() == 1 && search_.opening() == 0 &&
         compile_errors_.begin()->second >= kSameErrors;
}

// How many more candidates the level asks for, if none of them gains.
size_t Tuner::Wanted() const {
  if (Hopeless()) return 0;
  if (std::isinf(best_))
    return std::min(search_.untried(),
                    std::max(effort_.most - std::min(effort_.most, trials_.size()), size_t{1}));
  // A time far below the limit shows that the limit is wrong.
  if (limit_us_ > 0 && std::abs(best_ / limit_us_ - 1) < effort_.near_limit) return 0;
  const size_t patience =
      std::min(effort_.patience - std::min(effort_.patience, since_gain_), search_.untried());
  return std::min({search_.untried(), effort_.most - std::min(effort_.most, trials_.size()),
                   search_.opening() + patience});
}

// How many candidates the budget allows in the next round.
size_t Tuner::Affordable() const {
  const size_t least = std::isinf(best_) ? 1 : 0;
  size_t count = SIZE_MAX;
  if (budget_.evaluations) count = *budget_.evaluations - std::min(*budget_.evaluations, screened_);
  if (!budget_.time) return std::max(count, least);
  if (least > 0) return least;

  // Time is kept back for confirming, unless that would leave too little for the search.
  const Seconds confirming = 2 * kFirstLap * PassTime(Joined(Holders(), {Standings().front()}));
  const Seconds left = Left() - (confirming < *budget_.time / 2 ? confirming : Seconds());
  if (left <= Seconds()) return 0;
  // One at a time near the end, so that the budget is overrun by one at most.
  return std::min(
      count, screened_ > kBatch && left > 0.75 * *budget_.time && spent_ * kBulk < left * screened_
                 ? kBatch
                 : 1);
}

void Tuner::CallUpReserves() {
  while (Hopeless() || (std::isinf(best_) && search_.untried() == 0)) {
    std::optional<Space> reserve = search_.space().Reserve();
    if (!reserve) return;
    compile_errors_.clear();
    search_ = Search(*std::move(reserve), v1::SEARCH_GUIDED, {}, screened_);
    effort_.most += std::min(trials_.size(), SIZE_MAX - effort_.most);
  }
}

std::optional<Round> Tuner::Screen(const Search::Ready& ready) {
  if (out_of_time_ && !std::isinf(best_)) return std::nullopt;
  // This round stays out of the progress, so that no later tune takes it for one that has passed.
  if (out_of_time_ && !trials_.contains(default_))
    return Round{.stage = v1::STAGE_SCREEN,
                 .strategies = {default_strategy_},
                 .samples = kScreenSamples,
                 .checked = false};
  if (Wanted() == 0 || Affordable() == 0) {
    incomplete_ = Wanted() > 0;
    why_stopped_ = "the best time was near the hardware's limit";
    if (since_gain_ >= effort_.patience)
      why_stopped_ = fmt::format("the last {} candidates gained nothing", since_gain_);
    if (trials_.size() >= effort_.most) why_stopped_ = "the level allows no more candidates";
    if (search_.untried() == 0)
      why_stopped_ = search_.space().sampled() ? "every sampled candidate was tried"
                                               : "every candidate was tried";
    if (incomplete_) why_stopped_ = "the budget ran out";
    return std::nullopt;
  }

  size_t batch = search_.guided() ? kBatch : kBulk;
  if (search_.opening() > kBatch) batch = search_.opening();
  Round round{.stage = v1::STAGE_SCREEN,
              .strategies = search_.Propose(std::min({batch, Wanted(), Affordable()}), ready,
                                            level_ > v1::LEVEL_BALANCED || std::isinf(best_)),
              .samples = kScreenSamples,
              .cutoff = kHopeless * best_,
              .set_up_time = SetUpTime()};
  if (round.strategies.empty()) {
    why_stopped_ = "no other candidate was expected to repay its compile";
    return std::nullopt;
  }
  screened_ += round.strategies.size();
  last_round_.clear();
  for (const v1::Strategy& strategy : round.strategies)
    last_round_.push_back(StrategyText(strategy));
  return round;
}

void Tuner::BeginRace() {
  Trials entrants = Joined(Shortlist(Standings(), kEntrants), {Passed(default_)});
  // A disturbance only slows a sample, so one that beats the leader outweighs two that do not.
  std::erase_if(entrants, [&](const v1::Trial* trial) {
    return MedianScore(*trial) > kContender * best_ && std::ranges::min(ScoresOf(*trial)) >= best_;
  });
  StartRace(v1::STAGE_RACE, Joined(entrants, {Passed(stored_)}));
}

// Picks the race's winner, and has it meet those that hold the place.
void Tuner::BeginConfirming() {
  EndRace();
  if (race_.samples() > 0 && !race_.runners().empty()) {
    for (const v1::Trial& runner : race_.runners()) tied_.insert(TextOf(&runner));
    const auto claim = [&](const v1::Trial& runner) {
      const bool behind = GapOf(runner, race_.runners().front()).value > kTie;
      return std::tuple(TextOf(&runner) != stored_, behind, TextOf(&runner) != default_,
                        search_.space().DrawbacksOf(runner.strategy()));
    };
    leader_ = TextOf(&*std::ranges::min_element(race_.runners(), {}, claim));
  }

  Trials entrants = Standings();
  entrants.resize(std::min<size_t>(entrants.size(), 1));
  StartRace(v1::STAGE_CONFIRM, Joined(entrants, Holders()));
}

void Tuner::StartRace(v1::Stage stage, const Trials& entrants) {
  std::vector<v1::Strategy> strategies;
  entered_.clear();
  for (const v1::Trial* trial : entrants) {
    strategies.push_back(trial->strategy());
    entered_[TextOf(trial)] = *trial;
  }
  stage_ = stage;
  race_ = Race(strategies);
  race_began_ = spent_;
}

// Brings every trial to the race's pace. An earlier race's leader shows best how that has changed.
// A screening's few samples can be lucky, so otherwise it is the median over the entrants.
void Tuner::EndRace() {
  if (race_.samples() == 0) return;
  const std::vector<v1::Trial> results = race_.Results();
  std::vector<Pace> paces;
  std::optional<Pace> of_leader;
  for (const v1::Trial& result : results) {
    if (result.has_failure()) continue;
    paces.push_back(PaceOf(result, entered_.at(TextOf(&result))));
    if (TextOf(&result) == leader_) of_leader = paces.back();
  }
  if (paces.empty()) return;
  std::ranges::sort(paces, {}, &Pace::time);
  const Pace pace = of_leader.value_or(paces[(paces.size() - 1) / 2]);
  for (v1::Trial& trial : std::views::values(trials_)) trial = AtPace(std::move(trial), pace);
  for (const v1::Trial& result : results) {
    trials_[TextOf(&result)] = result;
    raced_.insert(TextOf(&result));
  }
}

// Laps grow, so that a long race is looked at only a few times: each look can err.
std::optional<Round> Tuner::Lap() const {
  const int most =
      disturbed_ ? std::min(effort_.race_samples, kDisturbedRace) : effort_.race_samples;
  if (out_of_time_ || race_.settled() || race_.samples() >= most) return std::nullopt;
  Round round;
  Trials runners;
  for (const v1::Trial& runner : race_.runners()) {
    round.strategies.push_back(runner.strategy());
    runners.push_back(&trials_.at(TextOf(&runner)));
  }
  round.stage = stage_.value_or(v1::STAGE_RACE);
  round.samples = std::max(race_.samples(), kFirstLap);
  round.set_up_time = SetUpTime();

  const Seconds lap = round.samples * PassTime(runners);
  if (race_.samples() > kFirstLap && spent_ - race_began_ + lap > effort_.race_time)
    return std::nullopt;
  const Seconds kept_back = stage_ == v1::STAGE_RACE
                                ? kFirstLap * PassTime(Joined(Holders(), {runners.front()}))
                                : Seconds();
  return lap + kept_back <= Left() ? std::optional(round) : std::nullopt;
}

void Tuner::Decide() {
  stage_ = v1::STAGE_UNSPECIFIED;
  EndRace();
  if (Standings().empty()) return;
  const v1::Trial* winner = Standings().front();
  const bool unconfirmed = race_.samples() == 0 && race_.runners().size() > 1;
  // With no time to confirm, a challenger needs every sample clearly ahead of every one of a
  // holder's.
  const auto holds = [&](const v1::Trial* holder) {
    if (!unconfirmed) return race_.Runner(TextOf(holder)) != nullptr;
    return std::ranges::min(ScoresOf(*holder)) <= std::ranges::max(ScoresOf(*winner)) * (1 + kGain);
  };
  const Trials holders = Holders();
  if (const auto holder = std::ranges::find_if(holders, holds); holder != holders.end()) {
    winner = *holder;
  } else if (!unconfirmed && !race_.runners().empty()) {
    winner = Passed(TextOf(&race_.runners().front()));
  }
  if (race_.samples() > 0) {
    // The race's ties were with its winner, and fall with it.
    if (race_.Runner(leader_) == nullptr) tied_.clear();
    for (const v1::Trial& runner : race_.runners()) tied_.insert(TextOf(&runner));
    for (const v1::Trial& loser : race_.dropped()) tied_.erase(TextOf(&loser));
  }
  // A winner that only holds its place has not beaten those that are ahead of it.
  for (const std::string& strategy : raced_) {
    const v1::Trial* rival = Passed(strategy);
    if (rival != nullptr && MedianScore(*rival) <= MedianScore(*winner)) tied_.insert(strategy);
  }
  leader_ = TextOf(winner);
  incomplete_ = incomplete_ || unconfirmed;

  tied_.erase(TextOf(winner));
  why_won_ = WhyWon(TextOf(winner), unconfirmed);
}

std::string Tuner::WhyWon(const std::string& winner, bool unconfirmed) const {
  const Trials standings = Standings();
  const auto is_ahead = [&](const v1::Trial* rival) {
    return MedianScore(*rival) < MedianScore(*standings.front());
  };
  if (unconfirmed && std::ranges::any_of(standings, is_ahead))
    return "another seemed better, but the budget left no time to confirm that";
  std::string why = MedianJoules(*standings.front()) > 0 ? "it scores best" : "it is the fastest";
  if (standings.size() == 1) why = "it is the only candidate that passed";
  if (out_of_time_ && trials_.size() == 1 && winner == default_)
    why = "it is the default, and no other was tried";
  if (!tied_.empty()) {
    const char* rule = "comes first by determinism, then workspace, then time";
    if (winner == default_) rule = "a tie leaves the default in place";
    if (winner == stored_) rule = "a tie leaves the stored winner in place";
    why = fmt::format("it is tied with {} other{}, and {}", tied_.size(),
                      tied_.size() == 1 ? "" : "s", rule);
  }
  if (winner == default_ || Passed(default_) == nullptr || tied_.contains(default_)) return why;
  if (unconfirmed) return why + "; there was no time to confirm that";
  why += "; it beat the default head to head";
  // A library's timer gives one figure, which stands for every sample.
  const auto& samples = Passed(default_)->samples_us();
  if (std::ranges::min(samples) == std::ranges::max(samples)) return why;
  return fmt::format("{} in {} fresh samples", why, samples.size());
}

// The strategies that passed: the leader, then the rest by their scores.
Trials Tuner::Standings() const {
  std::vector<std::tuple<bool, double, std::string_view, const v1::Trial*>> places;
  for (const auto& [text, trial] : trials_) {
    if (!trial.has_failure())
      places.emplace_back(text != leader_, MedianScore(trial), text, &trial);
  }
  std::ranges::sort(places);
  const auto standings = std::views::elements<3>(places);
  return {standings.begin(), standings.end()};
}

const v1::Trial* Tuner::Passed(const std::string& strategy) const {
  const auto found = trials_.find(strategy);
  return found == trials_.end() || found->second.has_failure() ? nullptr : &found->second;
}

// In the order of their claims.
Trials Tuner::Holders() const { return Joined({}, {Passed(stored_), Passed(default_)}); }

Seconds Tuner::Left() const { return budget_.time ? *budget_.time - spent_ : Seconds(INFINITY); }

// It is limited only if there can be a verdict without it.
Seconds Tuner::SetUpTime() const {
  const bool dispensable = !std::isinf(best_) || (trusts_default_ && !trials_.contains(default_));
  return dispensable ? Left() : Seconds(INFINITY);
}

}  // namespace hone
