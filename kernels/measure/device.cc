#include "kernels/measure/device.h"

namespace hone::kernels {

StatusOr<std::shared_ptr<char>> Device::Allocate(int64_t bytes, MemoryKind kind) {
  const auto mib = [](int64_t count) { return static_cast<double>(count) / (1 << 20); };
  if (bytes > rules_.limit_bytes - held_->bytes) {
    return Error(Code::kResourceExhausted,
                 "{:.1f} MiB more would pass tuning.memory_limit_mib, or in the background "
                 "tuning.background_memory_share: the limit is {:.0f} MiB",
                 mib(bytes), mib(rules_.limit_bytes));
  }
  HONE_ASSIGN_OR_RETURN(int64_t free, FreeBytes());
  free -= held_->unified_bytes;
  if (bytes > free - rules_.reserve_bytes) {
    return Error(Code::kResourceExhausted,
                 "{:.1f} MiB are not free: there are {:.0f}, of which {:.0f} are left for others",
                 mib(bytes), mib(free), mib(rules_.reserve_bytes));
  }
  HONE_ASSIGN_OR_RETURN(std::shared_ptr<char> memory, Claim(bytes, kind));
  const auto count = [held = held_, kind](int64_t more) {
    held->bytes += more;
    if (kind == MemoryKind::kUnified) held->unified_bytes += more;
  };
  count(bytes);
  char* const address = memory.get();
  return std::shared_ptr<char>(
      address, [memory = std::move(memory), count, bytes](char*) { count(-bytes); });
}

}  // namespace hone::kernels
