// Resolve's throughput with many connected clients and a large store, beside that of an empty gRPC
// service in a process of its own; and the daemon's memory.
#include <absl/synchronization/mutex.h>
#include <grpcpp/grpcpp.h>

#include <csignal>
#include <nlohmann/json.hpp>
#include <random>

#include "base/unix_socket.h"
#include "bench/full_store.h"
#include "bench/scratch_daemon.h"
#include "hone/v1/service.grpc.pb.h"

namespace hone::bench {
namespace {

constexpr int kClients = 256;
constexpr int kTurns = 16;
constexpr Seconds kTurn{1};

class EmptyService final : public v1::HoneService::Service {
 public:
  grpc::Status Ping(grpc::ServerContext*, const v1::PingRequest*, v1::PingResponse*) override {
    return grpc::Status::OK;
  }
};

void ServeNothing(const char* address) {
  absl::SetMutexDeadlockDetectionMode(absl::OnDeadlockCycle::kIgnore);  // As the daemon does.
  EmptyService service;
  grpc::ServerBuilder builder;
  builder.AddListeningPort(address, grpc::InsecureServerCredentials()).RegisterService(&service);
  builder.BuildAndStart()->Wait();
}

using Ask = std::function<Status(const Connection&, std::minstd_rand&)>;

// Each client has a connection and a thread, and one call open at a time.
StatusOr<double> CallsPerSecond(const std::vector<Connection>& clients, const Ask& ask) {
  std::atomic<int64_t> calls = 0;
  std::vector<Status> outcomes(clients.size());
  std::vector<std::jthread> threads;
  threads.reserve(clients.size());
  for (size_t i = 0; i < clients.size(); ++i) {
    threads.emplace_back([&, i](const std::stop_token& stop) {
      for (std::minstd_rand random(std::random_device{}()); !stop.stop_requested(); ++calls)
        outcomes[i].Update(ask(clients[i], random));
    });
  }
  std::this_thread::sleep_for(kTurn / 4);
  const int64_t before = calls;
  const Clock::time_point start = Clock::now();
  std::this_thread::sleep_for(kTurn);
  const double rate = static_cast<double>(calls - before) / Seconds(Clock::now() - start).count();
  for (std::jthread& thread : threads) thread.request_stop();
  threads.clear();
  for (const Status& outcome : outcomes) HONE_RETURN_IF_ERROR(outcome);
  return rate;
}

StatusOr<std::vector<Connection>> Crowd(const Config& config) {
  std::vector<Connection> clients;
  for (int i = 0; i < kClients; ++i) {
    HONE_ASSIGN_OR_RETURN(Connection client, Connection::Open(config));
    HONE_RETURN_IF_ERROR(clients.emplace_back(std::move(client)).Ping());
  }
  return clients;
}

StatusOr<double> PeakMegabytes(int64_t pid) {
  HONE_ASSIGN_OR_RETURN(const std::string status, ReadFile(fmt::format("/proc/{}/status", pid)));
  return std::stod(status.substr(status.find("VmHWM:") + 6)) * 1024 / 1e6;
}

Status Compare(const Config& config, const Config& empty) {
  HONE_ASSIGN_OR_RETURN(const std::vector<Connection> ours, Crowd(config));
  HONE_ASSIGN_OR_RETURN(const std::vector<Connection> theirs, Crowd(empty));
  std::vector<v1::ResolveRequest> requests(kVerdicts);
  for (int i = 0; i < kVerdicts; ++i) {
    *requests[i].mutable_query() = ours[0].QueryFor(Linear(i));
    requests[i].set_on_miss(v1::ON_MISS_FAIL);
  }
  std::atomic<size_t> next = 0;
  const Ask unasked = [&](const Connection& client, std::minstd_rand&) {
    return client.Resolve(requests[next++ % kVerdicts]).status();
  };
  const auto among = [&](int keys) -> Ask {
    return [&, keys](const Connection& client, std::minstd_rand& random) {
      return client.Resolve(requests[random() % keys * (kVerdicts / keys)]).status();
    };
  };
  const Ask nothing = [](const Connection& client, std::minstd_rand&) { return client.Ping(); };
  // The two take turns, since the machine's speed drifts.
  double empty_rate = 0;
  const auto ratio = [&](const Ask& ask, const std::function<bool(int)>& more) -> StatusOr<double> {
    double our_sum = 0;
    double their_sum = 0;
    for (int turn = 0; more(turn); ++turn) {
      HONE_ASSIGN_OR_RETURN(empty_rate, CallsPerSecond(theirs, nothing));
      HONE_ASSIGN_OR_RETURN(const double rate, CallsPerSecond(ours, ask));
      their_sum += empty_rate;
      our_sum += rate;
    }
    return our_sum / their_sum;
  };
  const auto all_turns = [](int turn) { return turn < kTurns; };
  HONE_ASSIGN_OR_RETURN(const double first, ratio(unasked, [&](int) { return next < kVerdicts; }));
  HONE_ASSIGN_OR_RETURN(const double any, ratio(among(kVerdicts), all_turns));
  HONE_ASSIGN_OR_RETURN(const double few, ratio(among(1000), all_turns));
  HONE_ASSIGN_OR_RETURN(const v1::GetStatsResponse stats, ours[0].GetStats());
  HONE_ASSIGN_OR_RETURN(const double megabytes, PeakMegabytes(stats.pid()));
  fmt::print("{}\n", nlohmann::ordered_json({{"clients", kClients},
                                             {"verdicts", stats.verdicts()},
                                             {"empty_calls_per_s", empty_rate},
                                             {"first_ask_ratio", first},
                                             {"any_key_ratio", any},
                                             {"thousand_keys_ratio", few},
                                             {"daemon_peak_mb", megabytes}})
                         .dump());
  return OkStatus();
}

Status Measure(const Config& config, Client& client) {
  HONE_ASSIGN_OR_RETURN(const v1::Verdict model, TuneModel(client.connection()));
  HONE_RETURN_IF_ERROR(client.connection().Stop().status());
  HONE_RETURN_IF_ERROR(Populate(config, model));

  Config empty = config;
  const std::filesystem::path socket = config.store.parent_path() / "empty";
  empty.address = "unix:" + socket.string();
  HONE_ASSIGN_OR_RETURN(const pid_t peer, Spawn({.program = "/proc/self/exe",
                                                 .arguments = {"empty", empty.address},
                                                 .descriptors = {},
                                                 .own_session = false}));
  for (int tries = 0; tries < 500 && !IsListening(socket); ++tries) usleep(10'000);
  const Status status = Compare(config, empty);
  kill(peer, SIGKILL);
  Reap(peer);
  return status;
}

}  // namespace
}  // namespace hone::bench

int main(int argc, char** argv) {
  if (argc == 1) return hone::bench::WithScratchDaemon(hone::bench::Measure);
  hone::bench::ServeNothing(argv[1]);
}
