#pragma once

#include <CLI/CLI.hpp>

#include "client/cli/commands.h"

namespace hone::cli {

using Handler = Status (*)(const Invocation&, const Connection&);

struct CommandLine {
  ConfigSources sources;
  Invocation invocation;
  Handler handler = nullptr;  // Null for exec, which has no connection.
};

// Declares every command and flag. Parsing then fills in `line`, which must outlive `app`'s use.
void Declare(CLI::App& app, CommandLine& line);

}  // namespace hone::cli
