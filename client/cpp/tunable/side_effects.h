// Finds out what a C++ function does beyond its arguments and its own captures, and lets none of
// that happen.
#pragma once

#include <functional>

#include "client/cpp/autotune/candidates.h"
#include "client/cpp/tunable/footprint.h"

namespace hone::internal {

// Makes the run in a sandbox, and watches the program's memory and the C library's state. If that
// shows an effect, a second run tells whether it comes again. `undo` restores the arguments.
//
// kFailedPrecondition if it could miss an effect.
StatusOr<Effect> EffectOf(const std::function<void()>& run, const std::function<Status()>& undo,
                          const std::function<Surroundings()>& surroundings);

}  // namespace hone::internal
