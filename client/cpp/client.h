// Hone's C++ client: ask once, then launch on your own stream with your own memory.
//
//   auto client = hone::Client::Connect();
//   auto plan = (*client)->Resolve(hone::Call("matmul").Input(...).Input(...));
//   (*plan)->Launch(std::array{a, b, c}, workspace, stream);
#pragma once

#include <functional>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "client/cpp/call.h"
#include "client/cpp/connection/connection.h"
#include "client/cpp/once/once_tuner.h"
#include "client/cpp/plans/plan_cache.h"
#include "tuning/problem/tensor.h"

namespace hone {

// A Client gets plans from the daemon and keeps them, so that only the first call for a problem
// makes a request. Plans are for the GPU of the calling thread's CUDA context. When a key gets a
// new verdict, another thread replaces the client's plan for it, unless the problem is
// deterministic.
//
// A plan is shared with the caller, and stays valid after the client has replaced it or has been
// destroyed. The caller owns all tensors, workspaces and streams.
//
// Errors are the Connection's. While the daemon is away, the plans that are kept still serve, and
// other problems fail with kUnavailable.
//
// Thread-safe. A forked child may destroy its parent's client, but cannot reach the daemon.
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
  // makes one from a file.
  Status Define(const v1::Definition& definition);

  // Only the first call for a problem asks the daemon. It may be called during a stream capture.
  StatusOr<PlanPtr> Resolve(const Call& call, const ResolveOptions& options = {}) {
    return plans_.Resolve(call, options);
  }
  StatusOr<PlanPtr> Resolve(const v1::Problem& problem, const ResolveOptions& options = {}) {
    return Resolve(Call(problem), options);
  }

  // What Resolve would give without asking the daemon; null if it would ask.
  PlanPtr Find(const Call& call, const ResolveOptions& options = {}) {
    return plans_.Find(call, options);
  }

  // Never waits, not even for the daemon. With no plan at hand it fails with kNotFound, or with the
  // last attempt's error, and another thread fetches one: first a guess, later the winner.
  StatusOr<PlanPtr> TryResolve(const Call& call, const ResolveOptions& options = {}) {
    return plans_.TryResolve(call, options);
  }

  // Resolves call_for(size) for each size from `first` to `last`. Each bucket is tuned once, at its
  // largest size.
  Status Prepare(int64_t first, int64_t last, const std::function<Call(int64_t)>& call_for,
                 const ResolveOptions& options = {});

  // For a call with adaptive precision, whose answer has a max_error. It tries each precision on
  // these inputs, which allocates and waits, and from then on Resolve gives the one that it
  // returns.
  StatusOr<PlanPtr> Calibrate(const Call& call, Buffers inputs, Stream stream,
                              const ResolveOptions& options = {});

  // Runs a problem in the daemon, on host memory. This needs no CUDA here. Connection::Execute
  // says how to give inputs.
  StatusOr<Executed> Execute(const v1::Problem& problem, std::span<const std::string_view> inputs,
                             const v1::DeviceSelector& device = {},
                             const ResidentNames& residents = {}) const;

  // Calls `work` exactly once, with one of the strategies, and returns what it does. Its time
  // teaches all processes which is the best for sizes that anchor alike. ExploreRequest has the
  // default strategies. With no daemon the first runs; only bad arguments keep `work` from running.
  Status ExecuteWithTuning(const std::string& operation, const Shapes& shapes, const Work& work,
                           const std::vector<std::string>& strategies = {}) {
    return once_.Execute(operation, shapes, work, strategies);
  }

  // Whether launches and executions are sampled and reported; at first, live.profiling.
  void SetProfiling(bool on) { profiler_->Switch(on); }
  bool profiling() const { return profiler_->on(); }

  // The daemon's, with all that this client has sampled so far.
  StatusOr<std::vector<v1::Profile>> Profiles(const v1::ListProfilesRequest& request = {});

  // Each problem is asked of the daemon again.
  void ClearCache();

  // For tuning ahead, and the rest of the API.
  const Connection& connection() const { return connection_; }

 private:
  Client(Connection connection, size_t max_plans)
      : connection_(std::move(connection)),
        once_(connection_),
        profiler_(std::make_unique<internal::Profiler>(connection_, connection_.config())),
        plans_(connection_, *profiler_, max_plans) {}

  const Connection connection_;
  internal::OnceTuner once_;
  std::unique_ptr<internal::Profiler> profiler_;
  internal::PlanCache plans_;
};

}  // namespace hone
