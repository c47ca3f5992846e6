#pragma once

#include <cmath>
#include <functional>
#include <span>
#include <vector>

#include "base/numbers.h"
#include "base/status.h"
#include "hone/v1/verdict.pb.h"

namespace hone {

// Measurements that a tuner wants.
struct Round {
  v1::Stage stage = v1::STAGE_UNSPECIFIED;
  std::vector<v1::Strategy> strategies;  // To be interleaved.
  int samples = 0;                       // For each of them.
  double cutoff = INFINITY;  // One whose scores have all been worse than this needs no more.

  // A measurer that cannot compute its reference in this time may fail with OutOfTime. Only then
  // does it get a round that is not `checked`, which is to be timed without the reference.
  Seconds set_up_time{INFINITY};
  bool checked = true;
};

inline Status OutOfTime() { return absl::CancelledError("the budget ended during the set-up"); }

// Takes a round's samples of trials that have passed. `sample` adds one to each of a pass's rivals,
// in their order, or else a failure.
Status TakePasses(std::vector<v1::Trial*> trials, const Round& round,
                  const std::function<Status(const std::vector<v1::Trial*>&)>& sample);

// A Measurer checks and times the strategies of one problem on one device. There is one for a
// worker process, for a client that holds a lease, for the client's own process, for placements,
// and for a recording.
//
// It owns whatever it sets up for that, such as inputs and the reference's outputs, and frees it
// when it is destroyed.
//
// Not thread-safe: one thread makes all calls.
class Measurer {
 public:
  virtual ~Measurer() = default;

  // Begins work that these strategies will need, such as compiling, and returns at once.
  virtual void Prepare(std::span<const v1::Strategy> strategies) = 0;

  // Whether the work that Prepare began for the strategy is done.
  virtual bool IsReady(const v1::Strategy& /*strategy*/) const { return true; }

  // Verifies each strategy, then times those that pass in interleaved passes. Returns one trial for
  // each, in order. A strategy that does not compile, crashes or is wrong gets a trial with a
  // failure. An error means that nothing more can be measured, and ends the tune.
  virtual StatusOr<std::vector<v1::Trial>> Measure(const Round& round) = 0;

  // The least time that the hardware allows for the problem, or zero while that is unknown.
  virtual double LimitUs() const { return 0; }
};

}  // namespace hone
