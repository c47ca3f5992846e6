// Finds out what a C++ function does beyond its arguments and its own captures, and lets none of
// that happen.
#pragma once

#include <functional>

#include "client/cpp/tunable/footprint.h"

namespace hone::internal {

struct Rehearsal {
  std::function<void()> prepare;  // It comes first in the sandbox, and is not watched.
  std::function<void()> run;
  std::function<Status()> undo;  // Restores the arguments for a second run.
  std::function<Surroundings()> surroundings;
};

// Makes the run in a sandbox, and watches the program's memory and the C library's state. Returns
// its effect in words, or nothing if it has none.
//
// kFailedPrecondition if it could miss an effect.
StatusOr<std::string> EffectOf(const Rehearsal& rehearsal);

}  // namespace hone::internal
