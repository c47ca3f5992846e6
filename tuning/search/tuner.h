#pragma once

#include <map>
#include <set>

#include "tuning/measure/measurer.h"
#include "tuning/search/effort.h"
#include "tuning/search/race.h"
#include "tuning/search/search.h"

namespace hone {

struct TuneOptions {
  v1::Level level = v1::LEVEL_BALANCED;
  v1::Search search = v1::SEARCH_GUIDED;
  Budget budget = {};
  std::optional<v1::Strategy> stored_winner = {};
  std::vector<v1::Strategy> hints = {};  // What won on similar problems, best first.
  uint64_t seed = 0;
  // The default is Hone's own code, which runs untuned anyway. If the budget ends before the
  // reference does, it is timed unchecked and is the only one ranked.
  bool trusts_default = false;
  bool timeless = false;  // Decide by the trials alone, so that equal trials give equal rounds.
};

// Decides what to measure and who won. A state machine with no clock, threads or I/O.
//
// It screens what the search proposes, and races the leaders. The stored winner and the default
// hold their place unless they then also lose a race of fresh samples. A device's speed drifts, so
// after each race all earlier times are scaled to its pace, and a verdict's times compare as if
// from one race. Not thread-safe.
class Tuner {
 public:
  Tuner(Space space, const TuneOptions& options);

  // None when the tune is over. `ready` is as for Search::Propose.
  std::optional<Round> Ask(const Search::Ready& ready = {});

  // What is likely to be asked for after that, and so is worth preparing.
  std::vector<v1::Strategy> Upcoming() const;

  // Records the outcome of the round last asked for, and the time that it took. Before the first
  // Ask, it records an earlier tune's trials, which are not screened again.
  void Tell(std::span<const v1::Trial> trials, Seconds took);

  // In place of Tell: the round's set-up did not end in its time.
  void TellOutOfTime(Seconds took);

  void SetLimit(double limit_us) { limit_us_ = limit_us; }

  // The last round, with the samples of its whole stage.
  v1::Progress Progress() const;

  // The ranking and what is known of the search. Fails if no strategy has passed.
  StatusOr<v1::Verdict> Best() const;

 private:
  void TellScreened(std::span<const v1::Trial> trials);
  bool Hopeless() const;
  size_t Wanted() const;
  size_t Affordable() const;
  void CallUpReserves();
  std::optional<Round> Screen(const Search::Ready& ready);
  void BeginRace();
  void BeginConfirming();
  void StartRace(v1::Stage stage, const std::vector<const v1::Trial*>& entrants);
  void EndRace();
  std::optional<Round> Lap() const;
  void Decide();
  std::string WhyWon(const std::string& winner, bool unconfirmed) const;

  std::vector<const v1::Trial*> Standings() const;
  const v1::Trial* Passed(const std::string& strategy) const;
  std::vector<const v1::Trial*> Holders() const;
  Seconds Left() const;
  Seconds SetUpTime() const;

  const v1::Level level_;
  const Budget budget_;
  const bool trusts_default_;
  const bool timeless_;
  Effort effort_;
  Search search_;
  v1::Strategy default_strategy_;
  std::string default_;
  std::string stored_;  // Empty if there is no stored winner.
  double limit_us_ = 0;

  std::optional<v1::Stage> stage_;  // None before the first Ask; unspecified after the last.
  std::map<std::string, v1::Trial> trials_;  // The latest of each strategy, by its text.
  std::vector<std::string> last_round_;
  Seconds spent_{};
  size_t screened_ = 0;                           // In this tune.
  size_t since_gain_ = 0;                         // Not counting the opening.
  double best_ = INFINITY;                        // The least score.
  std::map<std::string, size_t> compile_errors_;  // While none has passed: how often each was met.
  std::vector<v1::Improvement> improvements_;
  bool disturbed_ = false;
  bool incomplete_ = false;
  bool out_of_time_ = false;

  Race race_{{}};
  Seconds race_began_{};
  std::map<std::string, v1::Trial> entered_;  // Its entrants' trials as it began.
  std::set<std::string> raced_;
  std::string leader_;  // The first race's winner, and then the tune's. Empty before.
  std::set<std::string> tied_;
  std::string why_stopped_;
  std::string why_won_;
};

}  // namespace hone
