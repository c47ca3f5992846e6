#pragma once

#include <list>

#include "kernels/measure/device.h"

namespace hone::server {

// Keeps a device's freed buffers for reuse. They still count against its rules, and give way to any
// allocation that those would refuse. Not thread-safe.
class MemoryPool {
 public:
  // The device must outlive this, and this its allocations.
  explicit MemoryPool(kernels::Device& device) : device_(device) {}

  // The most that lies idle. The buffers that have waited longest go first.
  void Limit(int64_t bytes);

  StatusOr<std::shared_ptr<char>> Allocate(int64_t bytes, kernels::MemoryKind kind);

  int64_t allocations() const { return allocations_; }  // That the device has made.

 private:
  struct Block {
    std::shared_ptr<char> memory;
    int64_t bytes;
    kernels::MemoryKind kind;
  };

  void Shrink(int64_t bytes);

  kernels::Device& device_;
  int64_t limit_bytes_ = 0;
  int64_t idle_bytes_ = 0;
  int64_t allocations_ = 0;
  std::list<Block> idle_;  // The latest first.
};

}  // namespace hone::server
