#pragma once

#include <memory>
#include <vector>

#include "client/cpp/plans/fetch.h"
#include "client/routing/call.h"

namespace hone::routing {

// Hone's way to run calls of one exact shape: a plan for each problem. Thread-safe.
class Kernels {
 public:
  // The daemon runs those of host tensors, by these requests.
  struct Part {
    internal::Fetched plan;
    v1::ResolveRequest request;
  };

  Kernels(std::vector<Part> parts, Connection connection);

  // On a GPU, it needs that one's context. After a failure, the call can still be run again.
  Status Run(LibraryCall& call) const;

  const std::string& strategy() const { return strategy_; }
  bool tuned() const { return tuned_; }
  bool borrowed() const { return borrowed_; }  // From the verdict of another shape.
  bool matches_default() const { return matches_default_; }

  // It is expected to lose on the device at these sizes, by more than it can gain on the host.
  bool ill_fitting() const { return ill_fitting_; }

 private:
  Status Execute(const Part& part, const Problem& problem) const;

  std::vector<Part> parts_;
  Connection connection_;
  int64_t workspace_bytes_ = 0;
  std::string strategy_;
  bool tuned_ = true;
  bool borrowed_ = false;
  bool matches_default_ = true;
  bool ill_fitting_ = false;
};

using KernelsPtr = std::shared_ptr<const Kernels>;

}  // namespace hone::routing
