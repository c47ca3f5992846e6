#pragma once

#include <memory>
#include <vector>

#include "kernels/launch/host_steps.h"

namespace hone::kernels {

// A loaded plan. The same class runs plans for timing, for Execute and in clients, so what was
// measured is what runs. It keeps its modules loaded. Thread-safe.
class Launcher {
 public:
  // Runs the plan on `tensors`, which are the problem's inputs and then its outputs. `workspace`
  // holds workspace_bytes(), and belongs to this launch until it ends. Nothing is allocated, and
  // GPU work is only queued. `scalars` point to values that replace the first of the plan's; a null
  // one replaces nothing.
  Status Launch(Buffers tensors, void* workspace, Stream stream,
                std::span<const void* const> scalars = {}) const;

  int64_t workspace_bytes() const { return workspace_bytes_; }

 private:
  friend class Loader;

  Status Run(std::span<const v1::Loop> loops, std::span<void*> buffers, Stream stream) const;

  std::vector<LoadedStep> steps_;
  std::vector<v1::Loop> loops_;
  std::vector<int> alignments_;
  std::vector<std::string> scalars_;
  int64_t workspace_bytes_ = 0;
};

// Turns plans into launchers, which may outlive it. Thread-safe.
class Loader {
 public:
  // So many of the GPU modules that were used last stay loaded without a launcher.
  explicit Loader(HostCode host_code = {}, size_t kept_modules = 0)
      : host_code_(std::move(host_code)), gpu_(GpuLoader::Create(kept_modules)) {}

  // GPU steps are loaded into the calling thread's CUDA context, and a stream capture survives it.
  // `fetch` is called only for modules that are not loaded there already.
  StatusOr<Launcher> Load(const v1::Plan& plan, const FetchImage& fetch) const;

  // Does ahead of time the slow part of a first Load in this thread's CUDA context.
  void Wake() const { gpu_->Wake(); }

 private:
  StatusOr<LoadedStep> LoadStep(const v1::Plan& plan, const v1::Step& step,
                                const FetchImage& fetch) const;
  StatusOr<LoadedStep> LoadNested(const v1::Plan& outer, const v1::NestedStep& step,
                                  const FetchImage& fetch) const;

  HostCode host_code_;
  std::unique_ptr<GpuLoader> gpu_;
};

}  // namespace hone::kernels
