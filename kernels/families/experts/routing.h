// What the steps before and after the experts' products are told, on the host and on the GPU.
#pragma once

#include "kernels/device/divisor.h"
#include "kernels/device/matrix.h"

namespace hone::kernels::experts {

// A pair is a token with one of its choices. Those that have an expert get a row each, in the order
// of the experts.
struct Routing {
  Matrix x;
  Matrix indices;
  Matrix shares;
  Matrix output;
  int* ends;    // Of each expert's rows.
  int* places;  // Each pair's row, or -1.
  void* rows;   // The tokens at first, and at last what the experts have made of them.
  i64 pitch;    // Of those, in elements.
  int tokens;
  int hidden;
  int experts;
  Divisor top;

  int pairs() const { return tokens * static_cast<int>(top.value); }

  // -1 for an index that is out of range.
  template <typename Index>
  int ExpertOf(u32 pair) const {
    const Index index = indices.At<Index>(0, pair / top, pair % top);
    return index >= 0 && index < experts ? static_cast<int>(index) : -1;
  }
};

}  // namespace hone::kernels::experts
