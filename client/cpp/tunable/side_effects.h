// Finds out what a C++ function does beyond its arguments and its own captures, and lets none of
// that happen.
#pragma once

#include <functional>

#include "client/cpp/tunable/footprint.h"

namespace hone::internal {

// Makes the run in a sandbox, and watches the program's memory and the C library's state. Returns
// its effect in words, or nothing if it has none. `undo` restores the arguments for a second run.
//
// kFailedPrecondition if it could miss an effect.
StatusOr<std::string> EffectOf(const std::function<void()>& run,
                               const std::function<Status()>& undo,
                               const std::function<Surroundings()>& surroundings);

}  // namespace hone::internal
