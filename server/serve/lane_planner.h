#pragma once

#include "server/resolve/resolver.h"
#include "server/serve/execution.h"

namespace hone::server {

// Cuts executions into lanes and batches, and resolves those. Thread-safe.
class LanePlanner {
 public:
  // The arguments must outlive it. It asks the resolver only about the CPU and single GPUs.
  LanePlanner(const Config& config, const QueryChecker& checker, const VerdictFinder& finder,
              Resolver& resolver, const ComputeResources& resources)
      : config_(config),
        checker_(checker),
        finder_(finder),
        resolver_(resolver),
        resources_(resources) {}

  // All of it on one device.
  StatusOr<Lane> Whole(const Execution& execution, const v1::Device& device,
                       const Caller& caller) const;

  // For an execution on a machine. Only a GPU that has all the rows is tuned for them.
  StatusOr<std::vector<Lane>> Placed(const Execution& execution, const v1::Strategy& placement,
                                     const Caller& caller);

 private:
  using Answerer = std::function<StatusOr<v1::Answer>(const CheckedQuery&)>;

  StatusOr<Lane> Part(const Execution& execution, const v1::Device& device, int64_t first,
                      int64_t count, const Answerer& answer) const;
  int64_t BatchOf(const v1::Problem& problem, const v1::Device& card, int64_t rows) const;
  StatusOr<v1::Answer> OnCpu(const CheckedQuery& query, const v1::Strategy& placement);

  const Config& config_;
  const QueryChecker& checker_;
  const VerdictFinder& finder_;
  Resolver& resolver_;
  const ComputeResources& resources_;
  std::mutex mutex_;
  LruCache<v1::Answer> guesses_{1024};  // The CPU's, by key and placement. Guarded by mutex_.
};

}  // namespace hone::server
