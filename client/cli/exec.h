#pragma once

#include "client/cli/command_line.h"

namespace hone::cli {

// Runs the invocation's words as a command whose Python processes use Hone, and returns its exit
// status. If a signal ends the command, that ends this process too. It reads no settings, so that
// bad ones cannot keep the command from running.
int Exec(const CommandLine& line);

}  // namespace hone::cli
