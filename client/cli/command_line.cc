#include "client/cli/command_line.h"

namespace hone::cli {
namespace {

constexpr const char* kProblemHelp =
    "Such as 'matmul m=16 n=4096 k=4096 dtype=bf16 layout=nt', a file of them, or a kernel's TOML "
    "or T1 file and its sizes";

Status Export(const Invocation& invocation, const Connection& daemon) {
  const bool bundle = invocation.format.empty() || invocation.format == "bundle";
  return bundle ? ExportBundle(invocation, daemon) : ExportTrials(invocation, daemon);
}

class Grammar {
 public:
  Grammar(CLI::App& app, CommandLine& line) : app_(app), line_(line), said_(line.invocation) {}

  void Globals() {
    app_.require_subcommand(1)->fallthrough();
    Setting(app_, "--server", "ADDRESS", "server.address",
            "unix:PATH or HOST:PORT; by default, a daemon is found or started");
    Setting(app_, "--bundle", "FILE", "client.bundle", "Answer from this bundle, with no daemon");
    app_.add_flag_callback(
        "--insecure",
        [&line = line_] { line.sources.settings.emplace_back("access.insecure=true"); },
        "Use TCP without TLS");
    app_.add_option("--config", line_.sources.file, "Read this in place of the nearest hone.toml")
        ->type_name("FILE");
    app_.add_flag("--json", said_.json, "Print one JSON object a line");
  }

  void Tuning() {
    CLI::App& tune =
        ProblemCommand("tune", Tune, "Find the fastest correct strategy, unless it is known");
    tune.add_option("--budget", said_.budget, "The most time for each problem, such as 2s")
        ->type_name("TIME");
    tune.add_flag("--force", said_.force, "Measure everything again");
    tune.add_option("--start-from", said_.start_from,
                    "Try first what is fastest in this T4 or Kernel Tuner cache file")
        ->type_name("FILE");
    ProblemCommand("lookup", Lookup, "Show the stored answer")
        .add_option("--on-miss", said_.on_miss, "What to do if there is none; fail by default")
        ->type_name("fail|wait|background|predict");
    ProblemCommand("explain", Explain, "Show a verdict and every trial behind it");
    Command("space", CountSpace, "Count and check a kernel's configurations; needs no daemon")
        .add_option("file", said_.words,
                    "A TOML or T1 file, and any sizes that its space depends on")
        ->required();
    CLI::App& replay =
        Command("replay", ReplayFile, "Run the search over a recorded space; needs no daemon");
    replay.add_option("file", said_.words, "A Kernel Tuner cache or a T4 file, gzipped or not")
        ->required()
        ->expected(1);
    replay.add_option("--seeds", said_.seeds, "How many runs")
        ->check(CLI::Range(1, 100'000))
        ->capture_default_str();
    for (CLI::App* command : {&tune, &replay}) {
      command->add_option("--evaluations", said_.evaluations, "The most candidates to try")
          ->check(CLI::Range(1, INT32_MAX));
      command->add_option("--search", said_.search, "How to choose them")
          ->type_name("guided|random|exhaustive");
    }
  }

  void Running() {
    CLI::App& exec =
        Command("exec", nullptr,
                "Run a command whose Triton and Inductor kernels are compiled and tuned once");
    exec.add_flag("--route", said_.route, "Also route PyTorch's operators through Hone");
    exec.add_option("command", said_.words, "The command and its arguments, after --")->required();
    exec.positionals_at_end();
    ProblemCommand("run", Run, "Run an operation on .npy files",
                   "OPERATION [name=value...] INPUT.npy|@RESIDENT...")
        .add_option("-o,--output", said_.outputs, "Where an output goes")
        ->type_name("FILE")
        ->required()
        ->allow_extra_args(false);
    CLI::App& keep =
        Command("keep", Keep, "Make a tensor resident in the daemon, for run to name as @NAME");
    keep.add_option("name", said_.words, "NAME FILE.npy")->required()->expected(2);
    keep.add_flag("--shared", said_.shared, "Let the daemon's other users use it, and so read it");
    Command("drop", Drop, "Free a resident tensor")
        .add_option("name", said_.words, "Its name")
        ->required()
        ->expected(1);
    Command("residents", ListResidents, "Show the resident tensors");
  }

  void Administering() {
    Command("list", List, "Show every verdict")
        .add_option("operation", said_.words, "Only this operation's")
        ->expected(0, 1);
    KeyCommand("pin", Pin, "Hold a verdict, or put another of its strategies first")
        .add_option("--strategy", said_.strategy,
                    "A ranked strategy's text or name; by default, the winner");
    KeyCommand("unpin", Unpin, "Let a verdict change again");
    KeyCommand("forget", Forget, "Remove a verdict and its trials");
    CLI::App& exporting = KeyCommand(
        "export", Export, "Write a bundle of verdicts, or a problem's trials for another tuner");
    exporting.add_option("--format", said_.format, "By default, a bundle")
        ->transform(CLI::IsMember({"bundle", "t4", "kernel-tuner"}, CLI::ignore_case));
    exporting.add_option("--operation", said_.operation, "For a bundle: only this operation's");
    exporting
        .add_option("-o,--output", said_.outputs,
                    "Where it goes. Trials go to standard output by default")
        ->type_name("FILE")
        ->expected(1)
        ->allow_extra_args(false);
    Command("import", Import, "Take in bundles; the store's own measurements stay")
        .add_option("file", said_.words, "A bundle")
        ->required();
    Command("backup", Backup, "Copy the store while the daemon runs")
        .add_option("file", said_.words, "Where the copy goes")
        ->required()
        ->expected(1);
  }

  void Watching() {
    CLI::App& stats = Command("stats", Stats, "Show the daemon's counters, and each operation's");
    stats.add_option("operation,--operation", said_.operation, "Only this operation's");
    stats.add_option("--device", said_.device, "Only this model's")->type_name("cpu|gpu|gpu:N");
    stats.add_option("--family", said_.family, "Only for these candidates")
        ->transform(CLI::IsMember({"builtin", "source", "client"}, CLI::ignore_case));
    stats.add_option("--format", said_.format, "By default, a table")
        ->transform(CLI::IsMember({"table", "json", "csv"}, CLI::ignore_case));
    stats.add_flag_callback(
        "--csv", [&said = said_] { said.format = "csv"; }, "The same as --format csv");
    CLI::App& profile = Command("profile", Profile, "Show how strategies do in real calls");
    profile.add_option("operation", said_.operation, "Only this operation's");
    profile.add_flag("--history", said_.history, "With --json: the latest samples too");
    CLI::App& top = Command("top", Top, "Watch the devices, the queue and the tunes");
    top.add_option("--interval", said_.interval, "Between views")
        ->type_name("TIME")
        ->capture_default_str();
    top.add_option("-n,--count", said_.count, "How many; by default one, or no end on a terminal")
        ->check(CLI::PositiveNumber);
    Command("devices", Devices, "Show the devices that the daemon measures on");
    Command("doctor", Doctor, "Check the socket, the store, the libraries and each device");
    Command("ping", Ping, "Succeed if a daemon answers; never start one");
    Command("stop", Stop, "Stop the daemon");
  }

 private:
  void Setting(CLI::App& to, const char* flag, const char* type, const std::string& setting,
               const char* help) {
    to.add_option_function<std::string>(
          flag,
          [&line = line_, setting](const std::string& value) {
            line.sources.settings.push_back(setting + "=" + value);
          },
          help)
        ->type_name(type);
  }

  CLI::App& Command(const char* name, Handler handler, const char* help) {
    return *app_.add_subcommand(name, help)->callback([&line = line_, handler] {
      line.handler = handler;
    });
  }

  CLI::App& ProblemCommand(const char* name, Handler handler, const char* help,
                           const char* words = kProblemHelp) {
    CLI::App& command = Command(name, handler, help);
    command.add_option("problem", said_.words, words)->required();
    command
        .add_option("--device", said_.device,
                    "By default a GPU if there is one, or for run the machine")
        ->type_name("cpu|gpu|gpu:N|machine");
    command.add_flag("--warm", said_.warm, "For a call whose data is in L2 already");
    Setting(command, "--level", "LEVEL", "tuning.level", "minimal, balanced, extensive or full");
    Setting(command, "--objective", "OBJECTIVE", "tuning.objective",
            "time, energy or energy_delay");
    command
        .add_option("--sample", said_.samples,
                    "For a kernel's file: tune on this data for that input")
        ->type_name("NAME=FILE.npy")
        ->allow_extra_args(false);
    command.add_option("--rtol", said_.rtol,
                       "For a kernel's file: every output's relative tolerance");
    command.add_option("--atol", said_.atol, "Likewise the absolute one; inf compares nothing");
    return command;
  }

  // It takes keys in place of problems too.
  CLI::App& KeyCommand(const char* name, Handler handler, const char* help) {
    CLI::App& command = ProblemCommand(name, handler, help);
    command.get_option("problem")->required(false);
    command.add_option("--key", said_.keys, "A key from `hone list --json`; may be repeated")
        ->allow_extra_args(false);
    return command;
  }

  CLI::App& app_;
  CommandLine& line_;
  Invocation& said_;
};

}  // namespace

void Declare(CLI::App& app, CommandLine& line) {
  Grammar grammar(app, line);
  grammar.Globals();
  grammar.Tuning();
  grammar.Running();
  grammar.Administering();
  grammar.Watching();
}

}  // namespace hone::cli
