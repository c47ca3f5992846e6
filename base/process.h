#pragma once

#include <sys/types.h>

#include <filesystem>
#include <map>
#include <string>
#include <vector>

#include "base/status.h"

namespace hone {

using Variables = std::map<std::string, std::string>;

// A copy of this process's environment.
Variables EnvironmentVariables();

// Those that this process has open, and one that was used for finding out.
std::vector<int> DescriptorsFrom(int first);

struct Command {
  std::filesystem::path program;       // Looked for on PATH if it has no slash.
  std::vector<std::string> arguments;  // From argv[0] on.
  Variables variables = EnvironmentVariables();
  // The child's descriptors from 0 on, as descriptors of ours; negative for /dev/null.
  std::vector<int> descriptors;
  bool own_session = true;  // If not, signals to our process group reach it too.
};

// Starts a child with default signal handling and no other descriptors.
// Safe beside other threads. The caller reaps it.
StatusOr<pid_t> Spawn(const Command& command);

// Runs it to its end, as no child of ours: we get no SIGCHLD, and wait() does not see it.
// Meanwhile, this thread takes no signals.
Status RunUnseen(const Command& command);

// Waits for a child to end, and returns waitpid's status.
int Reap(pid_t pid);

}  // namespace hone
