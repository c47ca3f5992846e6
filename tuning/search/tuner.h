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

// A Tuner decides which strategies of a space to measure, and which one has won. It is a state
// machine with no clock, threads or I/O. The caller gets a round from Ask, has a Measurer measure
// it, and passes the trials to Tell, until Ask returns nothing. Best then gives the verdict.
// RunTune in tuning/measure/loop.h is that loop.
//
// A tune first screens the strategies that the search proposes, and then races the leaders. The
// stored winner and the default keep their place unless they also lose a second race of fresh
// samples. A device's speed drifts, so after each race the earlier times are scaled to match it.
//
// A failed strategy is a trial like any other, and only Best returns an error.
//
// Not thread-safe. It may move between threads, and may be left between any two rounds.
class Tuner {
 public:
  // It owns the space. The ProblemInstance that made the space must outlive it.
  Tuner(Space space, const TuneOptions& options);

  // Returns the next round to measure, or nothing when the tune is over. `ready` tells which
  // strategies are compiled already, as for Search::Propose.
  std::optional<Round> Ask(const Search::Ready& ready = {});

  // Returns the strategies that later rounds are likely to have, which are worth preparing.
  std::vector<v1::Strategy> Upcoming() const;

  // Records the outcome of the round last asked for, and the time that it took. Before the first
  // Ask, it records an earlier tune's trials, which are not screened again.
  void Tell(std::span<const v1::Trial> trials, Seconds took);

  // Call this in place of Tell if the measurer failed with OutOfTime.
  void TellOutOfTime(Seconds took);

  // Gives it the least time that the hardware allows. A search stops once its best is near that.
  void SetLimit(double limit_us) { limit_us_ = limit_us; }

  // Returns the last round, with the samples of its whole stage.
  v1::Progress Progress() const;

  // Returns the ranking, and what is known of the search. Fails if no strategy has passed.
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
