// How far from a reference's the elements of a caller's output may be, where they are near zero.
#pragma once

#include "kernels/launch/gauges.h"

namespace hone::kernels {

using CopyToHost = std::function<Status(void* to, const void* from, int64_t bytes)>;

// A few stretches of a buffer, at places that depend only on its size; all of a small one.
StatusOr<std::string> SampleOf(const Buffer& buffer, const CopyToHost& copy);

// An absolute tolerance, from samples of two buffers of floats and the expected one's mean
// magnitude. It is enough for sums that have cancelled, and large entries do not widen it.
double AbsoluteTolerance(std::string_view actual, std::string_view expected, v1::DType dtype,
                         double relative, double mean_magnitude);

}  // namespace hone::kernels
