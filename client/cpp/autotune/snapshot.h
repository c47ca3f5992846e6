#pragma once

#include "client/cpp/autotune/candidates.h"

namespace hone::internal {

// A copy of a buffer: on the GPU if the buffer is there and the GPU has room, else on the host.
class Snapshot {
 public:
  // `gauges` must outlive the result.
  static StatusOr<Snapshot> Take(kernels::Gauges& gauges, const kernels::Buffer& buffer);

  const kernels::Buffer& buffer() const { return copy_; }

  StatusOr<bool> Equals(const kernels::Buffer& buffer) const;
  Status Restore(
      const kernels::Buffer& buffer) const;  // Takes a buffer like the one that was copied.

  // Fails with kDataLoss, and the size of the error, unless the buffer is close to the copy.
  Status CheckClose(const kernels::Buffer& buffer, const Tolerance& tolerance);

 private:
  Snapshot(kernels::Gauges& gauges, std::shared_ptr<char> memory, const kernels::Buffer& copy)
      : gauges_(&gauges), memory_(std::move(memory)), copy_(copy) {}

  StatusOr<double> AbsoluteFor(const kernels::Buffer& buffer, double relative);

  kernels::Gauges* gauges_;
  std::shared_ptr<char> memory_;
  kernels::Buffer copy_;
  std::string sample_;  // These two are found when they are first needed.
  double mean_magnitude_ = 0;
};

}  // namespace hone::internal
