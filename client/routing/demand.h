#pragma once

#include <absl/functional/function_ref.h>

#include "base/numbers.h"
#include "client/routing/keys.h"
#include "kernels/launch/stopwatch.h"

namespace hone::routing {

// How often a bucket's calls come and how long they take, which decide whether and when it is
// tuned. It never waits for the device. Not thread-safe.
class Demand {
 public:
  // A timed call. Waiting for the host counts, since Hone can shorten that too.
  struct Sample {
    Problems problems;
    double time_us = 0;
  };

  void Count(int calls) { calls_ += calls; }
  int64_t calls() const { return calls_; }

  // Over the last few seconds.
  double CallsPerSecond();

  // Makes the run, and times it unless the last has yet to end. It needs the call's context.
  void Time(const LibraryCall& call, absl::FunctionRef<void()> run);

  // The quickest of the latest few, since other work only ever adds time. Null before the second.
  const Sample* Quickest();

 private:
  int64_t calls_ = 0;
  Clock::time_point window_start_ = Clock::now();
  double calls_before_window_ = 0;

  std::unique_ptr<kernels::Stopwatch> stopwatch_;
  Problems being_timed_;
  Sample quickest_;
  int samples_ = 0;
  int quickest_at_ = 0;
};

}  // namespace hone::routing
