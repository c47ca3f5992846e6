#pragma once

#include <optional>

#include "hone/v1/messages.pb.h"
#include "tuning/family/space.h"

namespace hone {

// Every strategy of a space, each with the time that somebody measured for it.
struct Recording {
  Space space;
  std::vector<double> times_us;  // By index in the space; infinity for a failure.
};

// Runs the daemon's tuner on the recording, from a default that the seed picks. Returns how many
// distinct strategies it had tried when it first met one within `margin` of the best, failures
// included; none if that took more than `evaluations`.
std::optional<size_t> Replay(const Recording& recording, v1::Search search, size_t evaluations,
                             uint64_t seed, double margin = 0.05);

}  // namespace hone
