#pragma once

#include <array>
#include <mutex>

#include "server/worker/shared_tensors.h"

namespace hone::server {

// A few small blocks of shared memory that serve one call after another, because creating, mapping
// and unmapping one in two processes takes longer than a small call's work. The daemon and each
// worker have their own instance, in which a block has the same number.
//
// Whoever has mapped a block sees every later call in it. So it must reach no caller, and no worker
// that runs a caller's code.
//
// Thread-safe.
class ReusedBlocks {
 public:
  // For the daemon: tensors of all zeros, which this must outlive. None if they are too large, or
  // no block is free.
  std::optional<SharedTensors> Take(const v1::Problem& problem);

  // For a worker: as SharedTensors::Map.
  StatusOr<SharedTensors> Map(const v1::Problem& problem, int number, UniqueFd fd);

 private:
  static constexpr int64_t kBytes = 512 << 10;
  struct Slot {
    SharedBlock::Ptr block;  // Null until its first use.
    bool taken = false;
  };

  std::mutex mutex_;
  std::array<Slot, 4> slots_;  // Guarded by mutex_.
};

}  // namespace hone::server
