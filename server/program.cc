#include "server/program.h"

#include <CLI/CLI.hpp>

#include "base/process_limits.h"
#include "base/unix_socket.h"
#include "config/address.h"
#include "server/background.h"
#include "server/daemon.h"
#include "server/worker/pool.h"
#include "server/worker/worker_main.h"

namespace hone::server {
namespace {

constexpr int kBadInput = 2;

int Report(const Status& status, const Background* background = nullptr) {
  if (status.ok()) return 0;
  const std::string message = fmt::format("honed: {}\n", MessageOf(status));
  std::fputs(message.c_str(), stderr);
  if (background != nullptr) background->Fail(message);
  return absl::IsInvalidArgument(status) ? kBadInput : 1;
}

int RunInBackground(DaemonOptions options, const Registry& registry) {
  const std::optional<std::filesystem::path> socket = UnixSocketPath(options.address);
  if (!socket)
    return Report(BadInput("--background needs a unix: address, beside which its log goes"));
  StatusOr<std::variant<Background, int>> detached = Background::Detach();
  if (!detached.ok()) return Report(detached.status());
  auto* const background = std::get_if<Background>(&*detached);
  if (background == nullptr) return std::get<int>(*detached);

  options.leave_when_idle = true;
  options.on_ready = [&] { background->Ready(); };
  const std::filesystem::path log = socket->string() + ".log";
  options.on_reclaimed = [&] { background->LogTo(log).IgnoreError(); };
  const Status logging = background->LogTo(log);
  return Report(logging.ok() ? RunDaemon(options, registry) : logging, background);
}

}  // namespace

int DaemonMain(int argc, char** argv, const Registry& registry, const Monitor& monitor) {
  if (argc > 2 && argv[1] == kWorkerFlag) RunWorker(registry, argv[2]);

  ConfigSources sources;
  bool in_background = false;
  bool on_demand = false;
  bool prints_config = false;
  CLI::App app("Hone's daemon: measures each problem once, and answers every process.", "honed");
  const auto add_shortcut = [&](const char* flag, const char* type, const std::string& setting,
                                const char* help) {
    app.add_option_function<std::string>(
           flag,
           [&sources, setting](const std::string& value) {
             sources.settings.push_back(setting + "=" + value);
           },
           help)
        ->type_name(type);
  };
  app.add_option("--set", sources.settings, "Any setting; may be repeated")
      ->type_name("SECTION.KEY=VALUE")
      ->allow_extra_args(false);
  add_shortcut("--listen", "unix:PATH|HOST:PORT", "server.address",
               "The address; by default, the store's own socket");
  app.add_option_function<std::string>(
         "--store",
         [&](const std::string& path) {
           sources.settings.push_back("cache.location=" +
                                      (std::filesystem::path(".") / path).string());
         },
         "The SQLite store")
      ->type_name("FILE");
  add_shortcut("--level", "LEVEL", "tuning.level", "minimal, balanced, extensive or full");
  add_shortcut("--preset", "PRESET", "gpu.preset", "high_performance, memory_optimized or debug");
  add_shortcut("--dashboard", "PORT", "observe.dashboard", "Serve the dashboard on loopback");
  add_shortcut("--metrics", "HOST:PORT", "observe.metrics", "Serve /metrics and /healthz");
  app.add_flag_callback(
      "--frozen", [&] { sources.settings.emplace_back("tuning.frozen=true"); },
      "Answer from the store, and never measure");
  app.add_flag_callback(
      "--insecure", [&] { sources.settings.emplace_back("access.insecure=true"); },
      "Allow TCP without TLS, or without users");
  app.add_option("--config", sources.file, "Read this in place of the nearest hone.toml")
      ->type_name("FILE");
  app.add_flag("--background", in_background,
               "Return once the daemon is ready; it leaves when it has long been idle");
  app.add_flag("--on-demand", on_demand, "A client is starting it")->group("");
  app.add_flag("--print-config", prints_config,
               "Show each setting's value and where it came from, and exit");
  app.set_version_flag("--version", HONE_VERSION);
  try {
    app.parse(argc, argv);
  } catch (const CLI::ParseError& error) {
    return app.exit(error) == 0 ? 0 : kBadInput;
  }

  using Reader = ConfigSources::Reader;
  if (!prints_config) sources.reader = on_demand ? Reader::kStartedDaemon : Reader::kDaemon;
  const StatusOr<Config> config = LoadConfig(sources);
  if (!config.ok()) return Report(config.status());
  for (const std::string& warning : config->warnings) fmt::print(stderr, "honed: {}\n", warning);
  if (prints_config) return std::fputs(ConfigText(*config).c_str(), stdout) < 0 ? 1 : 0;
  const StatusOr<std::string> address = AddressOf(*config);
  if (!address.ok()) return Report(address.status());
  DaemonOptions options{.config = *config,
                        .address = *address,
                        .monitor = monitor,
                        .on_demand = {},
                        .on_ready = {},
                        .on_reclaimed = {}};
  if (on_demand) {
    const StatusOr<Config> standing = LoadStandingConfig();
    if (!standing.ok()) return Report(standing.status());
    options.on_demand = {.starter = getppid(), .standing = *standing};
    LiftLimits();
  }
  return in_background ? RunInBackground(options, registry) : Report(RunDaemon(options, registry));
}

}  // namespace hone::server
