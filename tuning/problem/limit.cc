#include "tuning/problem/limit.h"

#include <algorithm>

#include "tuning/problem/names.h"

namespace hone {

double LimitUs(const Cost& cost, const v1::Ceilings& ceilings, v1::TimingMode mode) {
  if (cost.operations + cost.bytes_read == 0 || ceilings.bytes_per_second() == 0) return 0;
  // A sample can end with the cache full of unwritten results, and a warm one begins with it full.
  const auto cache = static_cast<double>(ceilings.cache_bytes());
  const double bytes = mode == v1::TIMING_MODE_WARM
                           ? std::max(cost.bytes_read + cost.bytes_written - cache, 0.0)
                           : cost.bytes_read + std::max(cost.bytes_written - cache, 0.0);
  const auto rate = ceilings.operations_per_second().find(NameOf(cost.dtype));
  const double arithmetic =
      rate == ceilings.operations_per_second().end() ? 0 : cost.operations / rate->second;
  return ceilings.launch_us() + 1e6 * std::max(arithmetic, bytes / ceilings.bytes_per_second());
}

}  // namespace hone
