#include "tuning/tuner.h"

#include <algorithm>
#include <ranges>
#include <set>

#include "tuning/text.h"
#include "tuning/trial.h"

namespace hone {
namespace {

constexpr size_t kScreenBatch = 8;
constexpr int kScreenSamples = 3;  // The fewest whose median survives one disturbance.
constexpr size_t kLookAhead = 64;  // Enough to keep a large machine's compilers busy.
constexpr size_t kLeaders = 6;
constexpr double kContenderRatio = 1.3;  // Clocks drift by about a tenth between rounds.
constexpr size_t kRanked = 8;

size_t Quota(v1::Level level) {
  switch (level) {
    case v1::LEVEL_MINIMAL: return 4;
    case v1::LEVEL_EXTENSIVE: return 120;
    case v1::LEVEL_FULL: return SIZE_MAX;
    default: return 40;
  }
}

// A round of about a quarter of a second. Seven samples are the fewest with which a sign test can
// succeed with room to spare; beyond 41 the median barely moves.
Round Contest(v1::Stage stage, const std::vector<const v1::Trial*>& rivals) {
  Round round;
  round.stage = stage;
  double pass_us = 0;
  for (const v1::Trial* rival : rivals) {
    round.strategies.push_back(rival->strategy());
    pass_us += MedianUs(*rival);
  }
  round.samples = static_cast<int>(std::clamp(250e3 / pass_us, 7.0, 41.0));
  return round;
}

// The first `count` standings, the default, and the best of each name: a caller that cannot use
// one kind of strategy needs the best of another.
std::vector<const v1::Trial*> Shortlist(const std::vector<const v1::Trial*>& standings,
                                        size_t count, const v1::Trial* default_trial) {
  std::vector<const v1::Trial*> shortlist;
  std::set<std::string> names;
  for (const v1::Trial* trial : standings) {
    const bool best_of_name = names.insert(trial->strategy().name()).second;
    if (shortlist.size() < count || best_of_name || trial == default_trial) {
      shortlist.push_back(trial);
    }
  }
  return shortlist;
}

}  // namespace

Tuner::Tuner(std::vector<v1::Strategy> space, v1::Level level, std::optional<Seconds> budget)
    : space_(std::move(space)), level_(level), budget_(budget) {}

std::optional<Round> Tuner::Ask() {
  if (stage_ == v1::STAGE_SCREEN) {
    if (std::optional<Round> round = Screen()) return round;
    stage_ = v1::STAGE_FINAL;
  }
  if (stage_ == v1::STAGE_FINAL && podium_.empty()) return Final();
  if (stage_ == v1::STAGE_FINAL) {
    stage_ = v1::STAGE_CONFIRM;
    return Confirm();
  }
  return std::nullopt;
}

void Tuner::Tell(std::span<const v1::Trial> trials, Seconds took) {
  spent_ += took;
  std::vector<const v1::Trial*> passed;
  for (const v1::Trial& trial : trials) {
    trials_[StrategyText(trial.strategy())] = trial;
    if (!trial.has_failure()) passed.push_back(&trial);
  }

  if (stage_ == v1::STAGE_FINAL) {
    std::ranges::stable_sort(passed, {}, [](const v1::Trial* trial) { return MedianUs(*trial); });
    for (const v1::Trial* trial : passed) podium_.push_back(StrategyText(trial->strategy()));
  } else if (stage_ == v1::STAGE_CONFIRM && PassedDefault() != nullptr) {
    const v1::Trial& challenger = trials_.at(podium_.front());
    if (!Beats(challenger, *PassedDefault())) {
      const std::string holder = StrategyText(space_.front());
      std::erase(podium_, holder);
      podium_.insert(podium_.begin(), holder);
    }
  }
}

StatusOr<v1::Verdict> Tuner::Best() const {
  const std::vector<const v1::Trial*> standings = Standings();
  if (standings.empty()) {
    std::string outcomes;
    for (const auto& [text, trial] : trials_ | std::views::take(4)) {
      outcomes += fmt::format("\n  {}: {}", text, OutcomeText(trial));
    }
    return Error(Code::kFailedPrecondition, "none of the {} candidates passed{}", tried(),
                 outcomes);
  }

  v1::Verdict verdict;
  for (const v1::Trial* trial : Shortlist(standings, kRanked, PassedDefault())) {
    v1::Ranked& ranked = *verdict.add_ranking();
    *ranked.mutable_strategy() = trial->strategy();
    ranked.set_time_us(MedianUs(*trial));
  }
  if (PassedDefault() != nullptr) verdict.set_default_time_us(MedianUs(*PassedDefault()));
  verdict.set_level(level_);
  verdict.set_incomplete(!Unscreened().empty());
  verdict.set_trials(tried());
  verdict.set_tune_seconds(spent_.count());
  return verdict;
}

std::vector<v1::Strategy> Tuner::Unscreened() const {
  // A level limits the effort, but not below what it takes to find one strategy that passes.
  std::vector<v1::Strategy> unscreened;
  bool hopeful = false;
  for (size_t i = 0; i < space_.size() && (i < Quota(level_) || !hopeful); ++i) {
    const auto known = trials_.find(StrategyText(space_[i]));
    if (known == trials_.end()) unscreened.push_back(space_[i]);
    hopeful = hopeful || known == trials_.end() || !known->second.has_failure();
  }
  return unscreened;
}

// The strategies that passed: the podium, then the rest by their screening times.
std::vector<const v1::Trial*> Tuner::Standings() const {
  std::vector<const v1::Trial*> standings;
  for (const v1::Trial& trial : std::views::values(trials_)) {
    if (!trial.has_failure()) standings.push_back(&trial);
  }
  std::ranges::stable_sort(standings, {}, [&](const v1::Trial* trial) {
    const auto place = std::ranges::find(podium_, StrategyText(trial->strategy()));
    return std::pair(place - podium_.begin(), MedianUs(*trial));
  });
  return standings;
}

const v1::Trial* Tuner::PassedDefault() const {
  if (space_.empty()) return nullptr;
  const auto found = trials_.find(StrategyText(space_.front()));
  return found == trials_.end() || found->second.has_failure() ? nullptr : &found->second;
}

std::optional<Round> Tuner::Screen() const {
  const std::vector<v1::Strategy> waiting = Unscreened();
  const bool out_of_time = budget_ && spent_ >= *budget_ && !Standings().empty();
  if (waiting.empty() || out_of_time) return std::nullopt;

  // Under a budget, a round of one overruns it by one candidate at most.
  const size_t batch = budget_ ? 1 : kScreenBatch;
  Round round{
      .stage = v1::STAGE_SCREEN, .strategies = {}, .samples = kScreenSamples, .upcoming = {}};
  for (size_t i = 0; i < std::min(waiting.size(), kLookAhead); ++i) {
    (i < batch ? round.strategies : round.upcoming).push_back(waiting[i]);
  }
  return round;
}

std::optional<Round> Tuner::Final() const {
  std::vector<const v1::Trial*> finalists = Shortlist(Standings(), kLeaders, PassedDefault());
  if (finalists.empty()) return std::nullopt;
  const double limit_us = kContenderRatio * MedianUs(*finalists.front());
  std::erase_if(finalists, [&](const v1::Trial* trial) {
    return trial != PassedDefault() && MedianUs(*trial) > limit_us;
  });
  return Contest(v1::STAGE_FINAL, finalists);
}

std::optional<Round> Tuner::Confirm() const {
  const v1::Trial* leader = &trials_.at(podium_.front());
  if (PassedDefault() == nullptr || leader == PassedDefault()) return std::nullopt;
  return Contest(v1::STAGE_CONFIRM, {leader, PassedDefault()});
}

}  // namespace hone
