// Runs a command as a child, and stands in for it as far as a parent can. For one thread alone.
#pragma once

#include <string>
#include <vector>

namespace hone::cli {

// Returns waitpid's status. A signal to this process reaches the command once, also if it was sent
// to both. As in a shell, the status is 127 if there is no such program, and 126 if it cannot run.
int Supervise(const std::vector<std::string>& words);

// Returns the exit status for that, unless it can end this process by the same signal.
int EndAs(int status);

}  // namespace hone::cli
