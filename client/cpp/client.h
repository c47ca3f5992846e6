// Hone's C++ client: ask once, then launch on your own stream with your own memory.
//
//   auto client = hone::Client::Connect();
//   auto plan = (*client)->Resolve(hone::Call("matmul").Input(...).Input(...));
//   (*plan)->Launch(std::array{a, b, c}, workspace, stream);
#pragma once

#include <atomic>
#include <condition_variable>
#include <deque>
#include <memory>
#include <mutex>
#include <optional>
#include <thread>

#include "base/lru_cache.h"
#include "client/cpp/call.h"
#include "client/cpp/connection.h"
#include "kernels/launch/gpus.h"
#include "kernels/launch/launcher.h"
#include "tuning/tensor.h"

namespace hone {

// The fastest correct way to run one problem, loaded into one CUDA context. It needs neither the
// daemon nor the client that made it, and graphs that have captured it need nothing. Thread-safe.
class Plan : public Launcher {
 public:
  Plan(v1::Answer answer, Launcher launcher)
      : Launcher(std::move(launcher)), answer_(std::move(answer)) {}

  const v1::Answer& answer() const { return answer_; }

 private:
  v1::Answer answer_;
};

using PlanPtr = std::shared_ptr<const Plan>;

struct ResolveOptions {
  v1::OnMiss on_miss = v1::ON_MISS_WAIT;
  std::optional<int64_t> max_workspace_bytes = std::nullopt;
  bool vendor_libraries = true;  // If false, only Hone's own kernels; no library is loaded.
  v1::TimingMode timing_mode = v1::TIMING_MODE_COLD;
};

// Plans are for the GPU of the calling thread's CUDA context. Thread-safe.
class Client {
 public:
  // A plan takes about 3 KB beside its module; this is every batch size of a few layers.
  static constexpr size_t kDefaultPlans = 16384;

  // Without a config, it reads hone.toml and the HONE_* variables. It keeps at most `max_plans`.
  static StatusOr<std::unique_ptr<Client>> Connect();
  static StatusOr<std::unique_ptr<Client>> Connect(const Config& config,
                                                   size_t max_plans = kDefaultPlans);

  ~Client();

  // Adds an operation whose candidates are source, or replaces the one of that name. ReadDefinition
  // in client/formats/definition.h makes one from a file.
  Status Define(const v1::Definition& definition);

  // Only the first call for a problem asks the daemon. It may be called during a stream capture.
  StatusOr<PlanPtr> Resolve(const Call& call, const ResolveOptions& options = {});
  StatusOr<PlanPtr> Resolve(const v1::Problem& problem, const ResolveOptions& options = {}) {
    return Resolve(Call(problem), options);
  }

  // What Resolve would give without asking the daemon; null if it would ask.
  PlanPtr Find(const Call& call, const ResolveOptions& options = {});

  // Never waits, not even for the daemon. With no plan at hand it fails with kNotFound, or with the
  // last attempt's error, and another thread fetches one: first the default, later the winner.
  // The context must outlive the client.
  StatusOr<PlanPtr> TryResolve(const Call& call, const ResolveOptions& options = {});

  // Resolves call_for(size) for each size from `first` to `last`. Each bucket is tuned once, at its
  // largest size.
  Status Prepare(int64_t first, int64_t last, const std::function<Call(int64_t)>& call_for,
                 const ResolveOptions& options = {});

  // Runs a problem in the daemon, on host memory. This needs no CUDA here. Connection::Execute
  // says how to give inputs.
  StatusOr<Executed> Execute(const v1::Problem& problem, std::span<const std::string_view> inputs,
                             const v1::DeviceSelector& device = {},
                             const ResidentNames& residents = {}) const;

  // For tuning ahead, and the rest of the API.
  const Connection& connection() const { return connection_; }

 private:
  // A default that stands in for a winner, or a failure, is good only until `until`.
  struct Kept {
    StatusOr<PlanPtr> plan;
    std::optional<Clock::time_point> until;
  };
  struct Errand {
    std::string key;
    v1::Problem problem;
    ResolveOptions options;
    Context context;
  };

  struct Runner {
    std::condition_variable_any errand_added;
    std::jthread thread;
  };

  Client(Connection connection, size_t max_plans)
      : connection_(std::move(connection)), plans_(max_plans) {}

  static uint64_t NewEdition();
  StatusOr<PlanPtr> Fetch(const v1::Problem& problem, const ResolveOptions& options) const;
  StatusOr<PlanPtr> Keep(std::string_view key, StatusOr<PlanPtr> fetched, v1::OnMiss on_miss);
  void RunErrands(Runner& runner, const std::stop_token& stop);

  const Connection connection_;
  const Loader loader_;

  // Names the content of plans_, among all clients. Written under mutex_, and read without it.
  std::atomic<uint64_t> edition_ = NewEdition();
  std::mutex mutex_;  // Guards the rest.
  LruCache<Kept> plans_;
  std::deque<Errand> errands_;
  std::unique_ptr<Runner> runner_;  // Started by the first errand.
};

}  // namespace hone
