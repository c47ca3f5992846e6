#pragma once

#include <cstdint>
#include <optional>
#include <string>

namespace hone::internal {

// A result is the largest or the smallest element of an input's last row, or its index.
struct Selection {
  std::string input;  // The argument's name.
  int64_t row_length = 0;
  bool is_largest = false;
};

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
  std::optional<Selection> selection = std::nullopt;

  bool silent() const { return could_change && !returns && !changes; }
  bool weak() const { return worthless() || idle_output || padded || flat || selection; }
  bool worthless() const { return silent() || blank || terse; }
};

}  // namespace hone::internal
