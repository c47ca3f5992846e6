// Hone's C++ client: ask once, then launch on your own stream with your own memory.
//
//   auto client = hone::Client::Connect();
//   auto plan = (*client)->Resolve(problem);
//   (*plan)->Launch(std::array{a, b, c}, workspace, stream);
#pragma once

#include <memory>
#include <mutex>
#include <optional>

#include "base/lru_cache.h"
#include "client/cpp/connection.h"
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

struct ResolveOptions {
  v1::OnMiss on_miss = v1::ON_MISS_WAIT;
  std::optional<int64_t> max_workspace_bytes = std::nullopt;
  bool vendor_libraries = true;  // If false, only Hone's own kernels; no library is loaded.
};

// Thread-safe.
class Client {
 public:
  // A plan takes about 2 KB beside its module, and a model has hundreds of shapes.
  static constexpr size_t kDefaultPlans = 4096;

  // Without a config, it reads hone.toml and the HONE_* variables. It keeps at most `max_plans`.
  static StatusOr<std::unique_ptr<Client>> Connect();
  static StatusOr<std::unique_ptr<Client>> Connect(const Config& config,
                                                   size_t max_plans = kDefaultPlans);

  // The plan for the GPU of this thread's CUDA context. Only the first call for a problem asks the
  // daemon. It may be called during a stream capture.
  StatusOr<std::shared_ptr<const Plan>> Resolve(const v1::Problem& problem,
                                                const ResolveOptions& options = {});

  // Runs a problem in the daemon, on host memory. This needs no CUDA here.
  StatusOr<Executed> Execute(const v1::Problem& problem, std::span<const std::string_view> inputs,
                             const v1::DeviceSelector& device = {}) const;

  // For tuning ahead, and the rest of the API.
  const Connection& connection() const { return connection_; }
  v1::Level level() const { return level_; }

 private:
  struct Kept {
    std::shared_ptr<const Plan> plan;
    Clock::time_point until;
  };

  Client(Connection connection, v1::Level level, size_t max_plans)
      : connection_(std::move(connection)), level_(level), plans_(max_plans) {}

  StatusOr<std::shared_ptr<const Plan>> Fetch(const v1::Problem& problem,
                                              const ResolveOptions& options) const;

  const Connection connection_;
  const v1::Level level_;
  const Loader loader_;
  std::mutex mutex_;
  LruCache<Kept> plans_;  // Guarded by mutex_.
};

}  // namespace hone
