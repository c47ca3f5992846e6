#pragma once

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

  bool silent() const { return could_change && !returns && !changes; }
  bool weak() const { return silent() || idle_output || padded || flat; }
  bool worthless() const { return silent() || blank; }
};

}  // namespace hone::internal
