// Minkowski's distance on the host, where high powers leave even f64's range.
#pragma once

#include "kernels/families/knn/metric.h"

namespace hone::knn {

// Whether a sum of powers may have lost terms, or overflowed.
inline bool NeedsScaling(double sum) { return sum < 0x1p-900 || std::isinf(sum); }

// From each dimension's difference, with the powers in units of the largest gap.
double ScaledMinkowski(const Ruler& ruler, const auto& difference) {
  double largest = 0;
  for (i64 i = 0; i < ruler.dim; ++i)
    largest = Joined(Metric::kChebyshev, largest, fabs(difference(i)));
  if (largest == 0 || !std::isfinite(largest)) return largest;
  double sum = 0;
  for (i64 i = 0; i < ruler.dim; ++i) sum += pow(fabs(difference(i)) / largest, ruler.p);
  return largest * pow(sum, 1 / ruler.p);
}

}  // namespace hone::knn
