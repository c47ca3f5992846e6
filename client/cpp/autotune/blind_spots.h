// A count, a maximum or a nearest neighbour depends on few rows of its input. A candidate that
// skips the first or the last row then mostly gives the right result, and passes its check. This
// finds a row that decides the result, puts it at that end, and sees whether the candidate notices.
#pragma once

#include "client/cpp/autotune/lines.h"

namespace hone::internal {

// Runs a strategy on the inputs as they are now. kAborted says that it does not take their values.
struct Witness {
  std::function<Status()> note;
  std::function<StatusOr<bool>()> sees_change;  // From the last result that any witness has noted.
};

// The candidate must see the least change, and the reference only one beyond the tolerance.
struct Witnesses {
  Witness reference;
  Witness candidate;
};

// Gives what the candidate ignores, or nothing. It changes the lines' rows, and restores them.
StatusOr<std::string> FindBlindSpot(kernels::Gauges& gauges, std::span<const Argument> inputs,
                                    std::span<const Line> lines, const Witnesses& witnesses);

}  // namespace hone::internal
