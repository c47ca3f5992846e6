// A product in which each of B's matrices has its own run of A's rows.
#pragma once

#include "kernels/device/element.h"

namespace hone::kernels {

// The ends lie on the device, so they may be anything. One below an earlier one counts as that, and
// one beyond the rows as their end.
struct Groups {
  const int* ends;
  int count;
  int rows;
  int least_last;  // The last group ends no sooner.

  int End(int group) const {
    const int end = group == count - 1 && ends[group] < least_last ? least_last : ends[group];
    return end < rows ? end : rows;
  }
};

}  // namespace hone::kernels
