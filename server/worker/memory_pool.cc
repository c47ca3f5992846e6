#include "server/worker/memory_pool.h"

#include <algorithm>

namespace hone::server {
namespace {

constexpr size_t kMostIdle = 256;  // Each allocation looks through them.

}  // namespace

void MemoryPool::Limit(int64_t bytes) {
  limit_bytes_ = bytes;
  Shrink(bytes);
}

StatusOr<std::shared_ptr<char>> MemoryPool::Allocate(int64_t bytes, kernels::MemoryKind kind) {
  Block block{nullptr, bytes, kind};
  const auto fitting = std::ranges::find_if(idle_, [&](const Block& idle) {
    return idle.kind == kind && idle.bytes >= bytes && idle.bytes <= bytes + bytes / 4;
  });
  if (fitting != idle_.end()) {
    block = std::move(*fitting);
    idle_bytes_ -= block.bytes;
    idle_.erase(fitting);
  } else {
    StatusOr<std::shared_ptr<char>> fresh = device_.Allocate(bytes, kind);
    if (absl::IsResourceExhausted(fresh.status()) && !idle_.empty()) {
      Shrink(0);
      fresh = device_.Allocate(bytes, kind);
    }
    HONE_ASSIGN_OR_RETURN(block.memory, std::move(fresh));
    ++allocations_;
  }
  char* const address = block.memory.get();
  return std::shared_ptr<char>(address, [this, block = std::move(block)](char*) mutable {
    if (block.bytes > limit_bytes_) return;
    idle_bytes_ += block.bytes;
    idle_.push_front(std::move(block));
    Shrink(limit_bytes_);
  });
}

void MemoryPool::Shrink(int64_t bytes) {
  while (!idle_.empty() && (idle_bytes_ > bytes || bytes == 0 || idle_.size() > kMostIdle)) {
    idle_bytes_ -= idle_.back().bytes;
    idle_.pop_back();
  }
}

}  // namespace hone::server
