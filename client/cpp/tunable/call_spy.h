// Notices calls to the C library whose effects leave no trace in the program's variables.
#pragma once

#include <string_view>

namespace hone::internal {

// For good, the program and its libraries reach those functions through a spy. So this is for a
// fork alone. They can then open no pipe and no terminal.
void SpyOnCalls();

// What they have called since this was last asked.
struct SpiedCalls {
  std::string_view keeps_state;  // The last such function.
  bool starts_thread = false;    // OpenMP's and other runtimes' threads do not count.
};
SpiedCalls TakeSpiedCalls();

}  // namespace hone::internal
