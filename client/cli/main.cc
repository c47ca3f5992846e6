#include <CLI/CLI.hpp>

#include "client/cli/command_line.h"
#include "client/cli/exec.h"
#include "tuning/problem/text.h"

namespace hone::cli {
namespace {

constexpr int kFailed = 1;
constexpr int kBadInput = 2;
constexpr int kNoAnswer = 3;
constexpr int kNoDaemon = 4;

int ExitStatusOf(const Status& status) {
  switch (status.code()) {
    case Code::kOk: return 0;
    case Code::kInvalidArgument: return kBadInput;
    case Code::kNotFound: return kNoAnswer;
    case Code::kUnavailable: return kNoDaemon;
    default: return kFailed;
  }
}

Status Dispatch(CommandLine& line) {
  HONE_ASSIGN_OR_RETURN(line.invocation.config, LoadConfig(line.sources));
  for (const std::string& warning : line.invocation.config.warnings)
    fmt::print(stderr, "hone: {}\n", HarmlessLines(warning));
  const auto if_absent = line.handler == Stop || line.handler == Ping
                             ? Connection::IfAbsent::kFail
                             : Connection::IfAbsent::kStartDaemon;
  HONE_ASSIGN_OR_RETURN(const Connection daemon,
                        Connection::Open(line.invocation.config, if_absent));
  return line.handler(line.invocation, daemon);
}

int Main(int argc, char** argv) {
  setvbuf(stdout, nullptr, _IOLBF, 0);  // Each result shows as it comes, also through a pipe.
  CommandLine line;
  CLI::App app("Asks Hone's daemon for the fastest correct way to run an operation.", "hone");
  app.set_version_flag("--version", HONE_VERSION);
  Declare(app, line);
  try {
    app.parse(argc, argv);
  } catch (const CLI::ParseError& error) {
    return app.exit(error) == 0 ? 0 : kBadInput;
  }
  if (line.handler == nullptr) return Exec(line);
  // Ctrl-C ends the process by itself.
  const Interruptible telling(
      {}, [](const std::string& wait) { fmt::print(stderr, "hone: {}\n", Harmless(wait)); });
  const Status status = Dispatch(line);
  if (!status.ok()) fmt::print(stderr, "hone: {}\n", HarmlessLines(MessageOf(status)));
  return ExitStatusOf(status);
}

}  // namespace
}  // namespace hone::cli

int main(int argc, char** argv) {
  try {
    return hone::cli::Main(argc, argv);
  } catch (const std::exception& error) {  // No memory, or no room for the output.
    std::fprintf(stderr, "hone: %s\n", error.what());
    return hone::cli::kFailed;
  }
}
