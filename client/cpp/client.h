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

#include "base/fork_safe_mutex.h"
#include "base/lru_cache.h"
#include "client/cpp/call.h"
#include "client/cpp/once/once_tuner.h"
#include "client/cpp/plans/profiler.h"
#include "kernels/launch/gpus.h"
#include "kernels/launch/launcher.h"
#include "tuning/problem/tensor.h"

namespace hone {

struct ResolveOptions {
  v1::OnMiss on_miss = v1::ON_MISS_WAIT;
  std::optional<int64_t> max_workspace_bytes = std::nullopt;
  bool vendor_libraries = true;  // If false, only Hone's own kernels; no library is loaded.
  v1::TimingMode timing_mode = v1::TIMING_MODE_COLD;
};

// The fastest correct way to run one problem, loaded into one CUDA context. It needs neither the
// daemon nor the client that made it, and graphs that have captured it need nothing. Thread-safe.
class Plan {
 public:
  // How it was asked for.
  struct Origin {
    v1::Problem problem;
    ResolveOptions options;
    Context context = CurrentContext();
    std::optional<uint64_t> context_id = FindContextId();
  };

  Plan(v1::Answer answer, Launcher launcher, Origin origin, std::shared_ptr<LaunchSampler> sampler)
      : answer_(std::move(answer)),
        launcher_(std::move(launcher)),
        origin_(std::move(origin)),
        sampler_(std::move(sampler)) {}

  // As Launcher::Launch. Now and then it also queues two events, which time the launch.
  Status Launch(Buffers tensors, void* workspace, Stream stream,
                std::span<const void* const> scalars = {}) const {
    const auto launch = [&] { return launcher_.Launch(tensors, workspace, stream, scalars); };
    return sampler_ && sampler_->Count() ? sampler_->Sample(stream, launch) : launch();
  }

  int64_t workspace_bytes() const { return launcher_.workspace_bytes(); }
  const v1::Answer& answer() const { return answer_; }

  // It still works, but Resolve now gives another.
  bool superseded() const { return superseded_; }

 private:
  friend class Client;

  const v1::Answer answer_;
  const Launcher launcher_;
  const Origin origin_;
  const std::shared_ptr<LaunchSampler> sampler_;  // May be null.
  mutable std::atomic<bool> superseded_ = false;
  mutable bool doubted_ = false;  // An errand will ask again. Guarded by the client's mutex.
};

using PlanPtr = std::shared_ptr<const Plan>;

// Plans are for the GPU of the calling thread's CUDA context. When a key gets a new verdict,
// another thread replaces the client's plan for it, unless that is deterministic. Thread-safe.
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
  StatusOr<PlanPtr> Resolve(const Call& call, const ResolveOptions& options = {});
  StatusOr<PlanPtr> Resolve(const v1::Problem& problem, const ResolveOptions& options = {}) {
    return Resolve(Call(problem), options);
  }

  // What Resolve would give without asking the daemon; null if it would ask.
  PlanPtr Find(const Call& call, const ResolveOptions& options = {});

  // Never waits, not even for the daemon. With no plan at hand it fails with kNotFound, or with the
  // last attempt's error, and another thread fetches one: first a guess, later the winner.
  StatusOr<PlanPtr> TryResolve(const Call& call, const ResolveOptions& options = {});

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
  void SetProfiling(bool on) { threads_->profiler.Switch(on); }
  bool profiling() const { return threads_->profiler.on(); }

  // The daemon's, with all that this client has sampled so far.
  StatusOr<std::vector<v1::Profile>> Profiles(const v1::ListProfilesRequest& request = {});

  // Each problem is asked of the daemon again.
  void ClearCache();

  // For tuning ahead, and the rest of the API.
  const Connection& connection() const { return connection_; }

 private:
  // A guess that stands in for a winner, or a failure, is good only until `until`.
  struct Kept {
    StatusOr<PlanPtr> plan;
    std::optional<Clock::time_point> until;
  };
  struct Errand {
    std::string key;
    Plan::Origin origin;
    PlanPtr replaces = {};
  };

  // What a forked child must leave alone. Each thread starts when it is first needed.
  struct Threads {
    Profiler profiler;
    std::condition_variable_any errand_added = {};
    std::jthread runner = {};
    std::jthread watcher = {};
  };

  Client(Connection connection, size_t max_plans)
      : connection_(std::move(connection)),
        once_(connection_),
        plans_(max_plans),
        threads_(new Threads{{connection_, connection_.config()}}) {}

  static uint64_t NewEdition();
  StatusOr<PlanPtr> Fetch(const v1::Problem& problem, const ResolveOptions& options) const;
  StatusOr<PlanPtr> Keep(std::string_view key, StatusOr<PlanPtr> fetched, v1::OnMiss on_miss);
  Status Put(const Call& call, const ResolveOptions& options, PlanPtr plan);
  void AddErrand(Errand errand);  // Needs mutex_, as the next two do.
  void ReplaceIfOutdated(const std::string& key, const PlanPtr& plan, int64_t announced);
  void CatchUp(const std::string& key, const PlanPtr& plan);
  void RunErrands(const std::stop_token& stop);
  void Replace(const Errand& errand, const PlanPtr& plan);
  void WatchVerdicts(const std::stop_token& stop);

  const Connection connection_;
  const Loader loader_;
  OnceTuner once_;

  // Names the content of plans_, among all clients. Written under mutex_, and read without it.
  std::atomic<uint64_t> edition_ = NewEdition();
  ForkSafeMutex mutex_;  // Guards the rest.
  LruCache<Kept> plans_;
  LruCache<int64_t> announced_{4096};  // The latest revisions that Watch has named, by key.
  std::deque<Errand> errands_;
  bool closing_ = false;
  std::unique_ptr<Threads> threads_;
};

}  // namespace hone
