#pragma once

#include <atomic>
#include <memory>
#include <optional>

#include "client/cpp/plans/profiler.h"
#include "kernels/launch/gpus.h"
#include "kernels/launch/launcher.h"

namespace hone {

using kernels::Buffers;
using kernels::Stream;

namespace internal {
class PlanCache;
}  // namespace internal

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
    kernels::Context context = kernels::CurrentContext();
    std::optional<uint64_t> context_id = kernels::FindContextId();
  };

  Plan(v1::Answer answer, kernels::Launcher launcher, Origin origin,
       std::shared_ptr<internal::LaunchSampler> sampler)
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
  friend class internal::PlanCache;

  const v1::Answer answer_;
  const kernels::Launcher launcher_;
  const Origin origin_;
  const std::shared_ptr<internal::LaunchSampler> sampler_;  // May be null.
  mutable std::atomic<bool> superseded_ = false;
  mutable bool doubted_ = false;  // It will be asked for again. Guarded by the cache's mutex.
};

using PlanPtr = std::shared_ptr<const Plan>;

}  // namespace hone
