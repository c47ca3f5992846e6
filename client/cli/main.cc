#include <CLI/CLI.hpp>

#include "client/cli/commands.h"

namespace hone::cli {
namespace {

using Handler = Status (*)(const Invocation&, const Connection&);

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

struct CommandLine {
  ConfigSources sources;
  Invocation invocation;
  Handler handler = nullptr;
};

void Declare(CLI::App& app, CommandLine& line) {
  Invocation& invocation = line.invocation;
  const auto add_setting = [&](CLI::App& to, const char* flag, const char* type,
                               const std::string& setting, const char* help) {
    to.add_option_function<std::string>(
          flag,
          [&line, setting](const std::string& value) {
            line.sources.settings.push_back(setting + "=" + value);
          },
          help)
        ->type_name(type);
  };
  const auto add_command = [&](const char* name, Handler handler, const char* help) -> CLI::App& {
    return *app.add_subcommand(name, help)->callback([&line, handler] { line.handler = handler; });
  };
  const auto add_problem_command = [&](const char* name, Handler handler, const char* help,
                                       const char* words) -> CLI::App& {
    CLI::App& command = add_command(name, handler, help);
    command.add_option("problem", invocation.words, words)->required();
    command.add_option("--device", invocation.device, "By default, the first GPU if there is one")
        ->type_name("cpu|gpu|gpu:N");
    command.add_flag("--warm", invocation.warm, "For a call whose data is in L2 already");
    add_setting(command, "--level", "LEVEL", "tuning.level",
                "minimal, balanced, extensive or full");
    add_setting(command, "--objective", "OBJECTIVE", "tuning.objective",
                "time, energy or energy_delay");
    command
        .add_option("--sample", invocation.samples,
                    "For a kernel's file: tune on this data for that input")
        ->type_name("NAME=FILE.npy")
        ->allow_extra_args(false);
    command.add_option("--rtol", invocation.rtol,
                       "For a kernel's file: every output's relative tolerance");
    command.add_option("--atol", invocation.atol,
                       "Likewise the absolute one; inf compares nothing");
    return command;
  };

  app.require_subcommand(1)->fallthrough();
  app.set_version_flag("--version", HONE_VERSION);
  add_setting(app, "--server", "ADDRESS", "server.address",
              "unix:PATH or HOST:PORT; by default, a daemon is found or started");
  app.add_option("--config", line.sources.file, "Read this in place of the nearest hone.toml")
      ->type_name("FILE");
  app.add_flag("--json", invocation.json, "Print one JSON object a line");

  const char* const problem =
      "Such as 'matmul m=16 n=4096 k=4096 dtype=bf16 layout=nt', a file of them, or a kernel's "
      "TOML or T1 file and its sizes";
  CLI::App& tune = add_problem_command(
      "tune", Tune, "Find the fastest correct strategy, unless it is known", problem);
  tune.add_option("--budget", invocation.budget, "The most time for each problem, such as 2s")
      ->type_name("TIME");
  CLI::App& replay =
      add_command("replay", ReplayFile, "Run the search over a recorded space; needs no daemon");
  replay.add_option("file", invocation.words, "A Kernel Tuner cache or a T4 file, gzipped or not")
      ->required()
      ->expected(1);
  replay.add_option("--seeds", invocation.seeds, "How many runs")
      ->check(CLI::Range(1, 100'000))
      ->capture_default_str();
  for (CLI::App* command : {&tune, &replay}) {
    command->add_option("--evaluations", invocation.evaluations, "The most candidates to try")
        ->check(CLI::Range(1, INT32_MAX));
    command->add_option("--search", invocation.search, "How to choose them")
        ->type_name("guided|random|exhaustive");
  }
  tune.add_option("--start-from", invocation.start_from,
                  "Try first what is fastest in this T4 or Kernel Tuner cache file")
      ->type_name("FILE");
  add_command("space", CountSpace, "Count and check a kernel's configurations; needs no daemon")
      .add_option("file", invocation.words,
                  "A TOML or T1 file, and any sizes that its space depends on")
      ->required();
  CLI::App& exporting =
      add_problem_command("export", Export, "Write a problem's trials for another tuner", problem);
  exporting.add_option("--format", invocation.format, "Which tuner's")
      ->check(CLI::IsMember({"t4", "kernel-tuner"}))
      ->required();
  exporting
      .add_option("-o,--output", invocation.outputs, "Where they go; by default, standard output")
      ->type_name("FILE")
      ->expected(1)
      ->allow_extra_args(false);
  tune.add_flag("--force", invocation.force, "Measure everything again");
  add_problem_command("lookup", Lookup, "Show the stored answer", problem)
      .add_option("--on-miss", invocation.on_miss, "What to do if there is none; fail by default")
      ->type_name("fail|wait|background");
  add_problem_command("run", Run, "Run an operation on .npy files",
                      "OPERATION [name=value...] INPUT.npy|@RESIDENT...")
      .add_option("-o,--output", invocation.outputs, "Where an output goes")
      ->type_name("FILE")
      ->required()
      ->allow_extra_args(false);
  add_command("keep", Keep, "Make a tensor resident in the daemon, for run to name as @NAME")
      .add_option("name", invocation.words, "NAME FILE.npy")
      ->required()
      ->expected(2);
  add_command("drop", Drop, "Free a resident tensor")
      .add_option("name", invocation.words, "Its name")
      ->required()
      ->expected(1);
  add_command("residents", ListResidents, "Show the resident tensors");
  add_problem_command("explain", Explain, "Show a verdict and every trial behind it", problem);
  add_command("list", List, "Show every verdict")
      .add_option("operation", invocation.words, "Only this operation's")
      ->expected(0, 1);
  add_command("stats", Stats, "Show the daemon's counters");
  add_command("devices", Devices, "Show the devices that the daemon measures on");
  add_command("stop", Stop, "Stop the daemon");
}

Status Dispatch(CommandLine& line) {
  HONE_ASSIGN_OR_RETURN(line.invocation.config, LoadConfig(line.sources));
  const auto if_absent =
      line.handler == Stop ? Connection::IfAbsent::kFail : Connection::IfAbsent::kStartDaemon;
  HONE_ASSIGN_OR_RETURN(const Connection daemon,
                        Connection::Open(line.invocation.config, if_absent));
  return line.handler(line.invocation, daemon);
}

int Main(int argc, char** argv) {
  setvbuf(stdout, nullptr, _IOLBF, 0);  // Each result shows as it comes, also through a pipe.
  CommandLine line;
  CLI::App app("Asks Hone's daemon for the fastest correct way to run an operation.", "hone");
  Declare(app, line);
  try {
    app.parse(argc, argv);
  } catch (const CLI::ParseError& error) {
    return app.exit(error) == 0 ? 0 : kBadInput;
  }
  const Status status = Dispatch(line);
  if (!status.ok()) fmt::print(stderr, "hone: {}\n", MessageOf(status));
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
