#include "server/worker/reused_blocks.h"

#include <algorithm>

namespace hone::server {

std::optional<SharedTensors> ReusedBlocks::Take(const v1::Problem& problem) {
  const int64_t bytes = SharedTensors::BytesOf(problem);
  const std::lock_guard lock(mutex_);
  Slot* const slot = std::ranges::find(slots_, false, &Slot::taken);
  if (bytes > kBytes || slot == slots_.end()) return std::nullopt;
  if (!slot->block) slot->block = SharedBlock::Create(kBytes).value_or(nullptr);
  if (!slot->block) return std::nullopt;
  slot->taken = true;
  std::fill_n(slot->block->data(), bytes, 0);
  const auto give_back = [this, slot](const SharedBlock*) {
    const std::lock_guard giving(mutex_);
    slot->taken = false;
  };
  return SharedTensors(problem, {slot->block.get(), give_back}, slot - slots_.begin());
}

StatusOr<SharedTensors> ReusedBlocks::Map(const v1::Problem& problem, int number, UniqueFd fd) {
  const std::lock_guard lock(mutex_);
  SharedBlock::Ptr& block = slots_.at(number).block;
  if (!block) {
    HONE_ASSIGN_OR_RETURN(block, SharedBlock::Map(std::move(fd), kBytes));
  }
  return SharedTensors(problem, block);
}

}  // namespace hone::server
