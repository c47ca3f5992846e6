#pragma once

#include <map>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "base/numbers.h"
#include "base/status.h"
#include "hone/v1/messages.pb.h"

namespace hone {

// Measurements that a tuner wants.
struct Round {
  v1::Stage stage = v1::STAGE_UNSPECIFIED;
  std::vector<v1::Strategy> strategies;  // To be interleaved.
  int samples = 0;                       // For each of them.
  std::vector<v1::Strategy> upcoming;    // Likely to be asked for soon, so worth preparing.
};

// Decides what to measure and who won. A state machine with no clock, threads or I/O.
//
// It screens the first strategies of the space, samples the leaders together, and lets the leader
// win only if it then beats the default on fresh samples. Not thread-safe.
class Tuner {
 public:
  // `space` has the best guesses first, and the very first is the default.
  // Once `budget` is spent, screening stops and the leaders so far are compared.
  Tuner(std::vector<v1::Strategy> space, v1::Level level, std::optional<Seconds> budget = {});

  // None when the tune is over.
  std::optional<Round> Ask();

  // Records the outcome of the round last asked for, and the time that it took.
  // Before the first Ask, it records an earlier tune's trials, which are not screened again.
  void Tell(std::span<const v1::Trial> trials, Seconds took);

  // The ranking and what is known of the search. Fails if no strategy has passed.
  StatusOr<v1::Verdict> Best() const;

  int tried() const { return static_cast<int>(trials_.size()); }
  int planned() const { return tried() + static_cast<int>(Unscreened().size()); }

 private:
  std::vector<v1::Strategy> Unscreened() const;
  std::vector<const v1::Trial*> Standings() const;
  const v1::Trial* PassedDefault() const;
  std::optional<Round> Screen() const;
  std::optional<Round> Final() const;
  std::optional<Round> Confirm() const;

  std::vector<v1::Strategy> space_;
  v1::Level level_;
  std::optional<Seconds> budget_;
  Seconds spent_{};
  v1::Stage stage_ = v1::STAGE_SCREEN;       // Of the round last asked for.
  std::map<std::string, v1::Trial> trials_;  // The latest of each strategy, by its text.
  std::vector<std::string> podium_;          // The finalists that passed, best first.
};

}  // namespace hone
