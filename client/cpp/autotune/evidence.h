#pragma once

#include <cstdint>
#include <set>

namespace hone::internal {

// What a reference's run shows of how much a check on the same arguments would be worth.
struct Evidence {
  bool returns = false;  // It gives a result.
  bool changes = false;  // It leaves an argument other than it was.
  bool could_change = false;
  bool idle_output = false;  // It leaves an output as it was, which may have been right already.
  bool padded = false;       // An input ends in a zero.
  bool flat = false;         // An input has one value throughout, as in a warm-up.
  bool blank = false;        // All of its inputs are zeros.
  bool terse = false;        // All that it gives is a flag, or zeros.
  bool reduces = false;      // It has few tensors, and makes much less of one.
  int64_t largest_output_bytes = 0;
  std::set<int64_t> output_counts = {};  // Of elements. Whole numbers may have 32 or 64 bits.

  bool silent() const { return could_change && !returns && !changes; }
  bool weak() const { return worthless() || idle_output || padded || flat; }
  bool worthless() const { return silent() || blank || terse; }
};

}  // namespace hone::internal
