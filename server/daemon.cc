#include "server/daemon.h"

#include <sys/signalfd.h>

#include <algorithm>
#include <array>
#include <csignal>

#include "base/unix_socket.h"
#include "config/address.h"
#include "server/rpc/endpoint.h"
#include "server/rpc/server.h"
#include "server/web/web.h"

namespace hone::server {
namespace {

UniqueFd CatchStopSignals() {
  // A client that has gone, or a limit on file sizes, is an error to report and no reason to die.
  signal(SIGPIPE, SIG_IGN);
  signal(SIGXFSZ, SIG_IGN);
  sigset_t signals;
  sigemptyset(&signals);
  sigaddset(&signals, SIGTERM);
  sigaddset(&signals, SIGINT);
  pthread_sigmask(SIG_BLOCK, &signals, nullptr);
  return UniqueFd(signalfd(-1, &signals, SFD_CLOEXEC));
}

constexpr std::string_view kToStartAgain = "to start again with the GPUs that have appeared";

// What outlasts its caller, and would be lost if the daemon left.
bool HasWork(Core& core) {
  return !core.residents().Ids().empty() ||
         core.scheduler().Count(Scheduler::Urgency::kBackground) > 0;
}

bool ShouldStartAgain(Core& core) {
  return core.HasFoundMoreGpus() && !HasWork(core) && core.scheduler().Count() == 0;
}

Status StayReachable(const DaemonOptions& options, Endpoint& endpoint, const Log& log) {
  if (!endpoint.IsLost()) return OkStatus();
  // A client that looks for the daemon holds the lock for a moment.
  Status status = endpoint.Reclaim();
  for (int tries = 0; tries < 100 && absl::IsAlreadyExists(status); ++tries) {
    usleep(10'000);
    status = endpoint.Reclaim();
  }
  HONE_RETURN_IF_ERROR(Within("stopping, because the socket was removed", status));
  if (options.on_reclaimed) options.on_reclaimed();
  log.Warn("the socket or its lock was removed, and has been made again");
  return OkStatus();
}

void Accept(Endpoint& endpoint, Access& access, RpcServer& server, const Event& stopping) {
  if (UniqueFd connection = endpoint.Accept()) {
    if (access.Admits(connection.get())) server.Adopt(std::move(connection));
  } else {
    stopping.WaitFor(std::chrono::milliseconds(10));  // Descriptors may have run out.
  }
}

// Returns why serving has ended.
StatusOr<std::string_view> Serve(const DaemonOptions& options, Core& core, Access& access,
                                 RpcServer& server, Endpoint& endpoint, const Log& log,
                                 int signals) {
  const FileWatch stores_lock(
      options.config.disable_cache ? "" : core.store().path().string() + ".lock");
  const Seconds tick = std::min({Seconds(1), options.config.worker_idle, options.config.idle_exit,
                                 options.config.job_linger});
  Clock::time_point last_active = Clock::now();
  int64_t calls_seen = 0;
  while (true) {
    std::array<pollfd, 3> events = {
        {{signals, POLLIN, 0}, {core.stopping().fd(), POLLIN, 0}, {endpoint.fd(), POLLIN, 0}}};
    poll(events.data(), events.size(), static_cast<int>(tick.count() * 1e3) + 1);
    if (events[0].revents != 0) return "on a signal";
    if (events[1].revents != 0) return "on request";
    // This daemon can save nothing any more, and the next client starts one that can.
    if (options.on_demand && stores_lock.IsLost() && !HasWork(core))
      return "because the store was removed";
    HONE_RETURN_IF_ERROR(StayReachable(options, endpoint, log));
    if (events[2].revents != 0) Accept(endpoint, access, server, core.stopping());

    core.Tidy();
    if (ShouldStartAgain(core)) return kToStartAgain;
    access.Refresh();
    const int64_t ended = core.counters().calls_ended;
    if (events[2].revents != 0 || core.counters().calls_begun != calls_seen || HasWork(core)) {
      last_active = Clock::now();
    }
    calls_seen = ended;
    if (options.leave_when_idle && Clock::now() - last_active > options.config.idle_exit)
      return "when idle";
  }
}

StatusOr<std::vector<WebServer>> ServeWeb(const Config& config, Core& core, const Log& log) {
  std::vector<WebServer> servers;
  if (!config.metrics_address.empty()) {
    HONE_ASSIGN_OR_RETURN(servers.emplace_back(), ServeMetrics(core, config.metrics_address));
    log.Info(fmt::format("metrics are at http://{}/metrics", config.metrics_address));
  }
  if (const auto port = static_cast<int>(config.dashboard_port); port != 0) {
    HONE_ASSIGN_OR_RETURN(servers.emplace_back(), ServeDashboard(core, port));
    log.Info(fmt::format("the dashboard is on port {}; `hone stats` shows its address", port));
  }
  return servers;
}

// One life of the core, with the devices that there are at its start. Returns why it has ended.
StatusOr<std::string_view> RunCore(const DaemonOptions& options, const Registry& registry,
                                   Access& access, Endpoint& endpoint, const std::string& socket,
                                   const Log& log, int signals) {
  const Event stopping;
  const bool on_tcp = !UnixSocketPath(options.address);
  HONE_ASSIGN_OR_RETURN(const auto core,
                        Core::Start(options.config, registry, options.monitor, log, options.address,
                                    options.on_demand.has_value(), stopping));
  Tenancy tenancy(
      options.config, options.on_demand, [&] { return HasWork(*core); },
      [&] {
        log.Info("making way for a daemon with a client's other settings or limits");
        stopping.Set();
        unlink(UnixSocketPath(socket).value_or("").c_str());
      });
  HONE_ASSIGN_OR_RETURN(const auto server, RpcServer::Start(*core, access, tenancy, options.config,
                                                            on_tcp ? options.address : ""));
  HONE_ASSIGN_OR_RETURN(const auto web, ServeWeb(options.config, *core, log));

  for (const v1::Device& device : core->devices().all().devices()) {
    log.Info(fmt::format("{} is {}", device.id(), device.environment().model()));
  }
  log.Info(fmt::format("listening on {}, with {}", options.address,
                       options.config.disable_cache
                           ? "no persistent cache"
                           : "the store " + core->store().path().string()));
  if (options.on_ready) options.on_ready();

  const StatusOr<std::string_view> why =
      Serve(options, *core, access, *server, endpoint, log, signals);
  if (why.ok()) log.Info(fmt::format("stopping {}", *why));
  if (why.value_or("") != kToStartAgain) endpoint.Close();
  stopping.Set();
  return why;
}

}  // namespace

Status RunDaemon(DaemonOptions options, const Registry& registry) {
  const UniqueFd signals = CatchStopSignals();
  HONE_ASSIGN_OR_RETURN(const Log log, Log::Open(options.config));
  const bool on_tcp = !UnixSocketPath(options.address);
  HONE_ASSIGN_OR_RETURN(const auto access, Access::Open(options.config, on_tcp, log));
  // A daemon on TCP also serves its own user, at the socket where clients look for it.
  HONE_ASSIGN_OR_RETURN(const std::string socket,
                        on_tcp ? SocketOfStore(options.config) : options.address);
  // Claimed first and released last: whoever gets the address next also finds the store free.
  HONE_ASSIGN_OR_RETURN(Endpoint endpoint,
                        Endpoint::Claim(UnixSocketPath(socket).value_or(""), access->group()));
  for (;; options.on_ready = nullptr) {
    HONE_ASSIGN_OR_RETURN(const std::string_view why, RunCore(options, registry, *access, endpoint,
                                                              socket, log, signals.get()));
    if (why != kToStartAgain) return OkStatus();
  }
}

}  // namespace hone::server
