#pragma once

#include <optional>
#include <span>
#include <vector>

#include "hone/v1/verdict.pb.h"

namespace hone {

// Tunes work that runs only once for each call, so that every sample costs a real call's time.
// A state machine with no clock, threads or I/O. Not thread-safe.
//
// Each strategy gets one call. The closer it came to the best, the more it gets, which cost at most
// two of the best's times. One that lost by far may have been disturbed, and gets a second call
// when a small share of the time so far has paid for that. One that fails twice in a row is out.
class Explorer {
 public:
  struct Turn {
    size_t strategy;
    int calls;  // Zero if nothing more is to be learned for now.
  };

  // `first` runs first, and wins a tie. If it `reigns`, it yields only to one that is far faster.
  Explorer(std::vector<v1::Strategy> strategies, size_t first, bool reigns = false);

  // Callers that ask at once get different turns, as far as there are any.
  Turn Ask();
  void Tell(size_t strategy, std::span<const double> samples_us, int64_t calls, int64_t failures);

  size_t best() const { return best_; }
  bool settled() const;

  // Those that have run, the best first.
  std::vector<v1::Trial> Trials() const;

 private:
  struct Arm {
    v1::Strategy strategy;
    std::vector<double> samples_us = {};
    double time_us = 0;  // Their lower median, since a disturbance only ever adds time.
    int64_t failures = 0;
    int64_t failures_in_a_row = 0;
    double favour = 1;

    double Score() const { return favour * time_us; }
  };

  int Lacking(size_t strategy) const;
  int Deserved(const Arm& arm) const;
  std::optional<size_t> SecondLook() const;

  std::vector<Arm> arms_;
  size_t best_;
  size_t next_;
  double spent_us_ = 0;
  double second_looks_us_ = 0;  // What they have cost over the best, as expected.
};

}  // namespace hone
