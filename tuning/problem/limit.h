// How fast the hardware could run a problem.
#pragma once

#include "hone/v1/verdict.pb.h"

namespace hone {

// The work that any strategy must do.
struct Cost {
  v1::DType dtype = v1::DTYPE_UNSPECIFIED;  // Of the arithmetic's operands.
  double operations = 0;
  double bytes_read = 0;
  double bytes_written = 0;
};

// A launch, and the longer of the arithmetic and the traffic to memory, in microseconds. Zero if
// the cost or the ceilings are unknown.
double LimitUs(const Cost& cost, const v1::Ceilings& ceilings, v1::TimingMode mode);

}  // namespace hone
