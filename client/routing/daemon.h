#pragma once

#include <atomic>
#include <mutex>

#include "base/numbers.h"
#include "client/routing/kernels.h"
#include "client/routing/keys.h"

namespace hone::routing {

// A routed call as the daemon is told of it. It outlives the call.
struct Topic {
  Problems problems;
  int gpu = -1;
  bool exact = false;  // The verdicts of other shapes will not do.
};

// What a router asks of the daemon. Any thread may ask, whatever its CUDA context. After a failure
// that took long, it fails at once for a while. Thread-safe.
class Daemon {
 public:
  explicit Daemon(Connection connection)
      : connection_(std::move(connection)), loader_({}, kKeptModules) {}

  const Connection& connection() const { return connection_; }

  // Completes the request with the topic. With `starts`, it may start a daemon.
  StatusOr<v1::RouteResponse> Route(v1::RouteRequest request, const Topic& topic, bool starts);

  // Returns when each problem has a verdict.
  Status Tune(const Topic& topic);

  StatusOr<KernelsPtr> Fetch(const Topic& topic, v1::OnMiss on_miss);

 private:
  static constexpr size_t kKeptModules = 512;  // They outlast the plans of passing shapes.

  StatusOr<v1::Query> QueryFor(const v1::Problem& problem, const Topic& topic);

  template <typename Ask>
  auto Asking(const Topic& topic, const Ask& ask) -> decltype(ask());

  const Connection connection_;
  const kernels::Loader loader_;
  std::mutex mutex_;  // Guards the rest.
  std::optional<v1::Libraries> libraries_;
  Status away_;
  Clock::time_point away_until_;
};

}  // namespace hone::routing
