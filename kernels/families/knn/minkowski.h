// Minkowski's distance where high powers leave even f64's range, for the host and the GPU.
#pragma once

#include "kernels/families/knn/metric.h"

namespace hone::kernels::knn {

// Whether a sum of powers may have lost terms, or overflowed.
inline bool NeedsScaling(double sum) { return sum < 0x1p-900 || sum == kInfinity<double>; }

// With the powers in units of the largest gap.
template <typename Element>
double ScaledMinkowski(const Ruler& ruler, const Element* q, i64 q_stride, const Element* x,
                       i64 x_stride) {
  const auto gap = [&](i64 i) {
    return fabs(static_cast<double>(Widen(q[i * q_stride])) - Widen(x[i * x_stride]));
  };
  double largest = 0;
  for (i64 i = 0; i < ruler.dim; ++i) largest = Joined(Metric::kChebyshev, largest, gap(i));
  if (largest == 0 || !(largest < kInfinity<double>)) return largest;
  double sum = 0;
  for (i64 i = 0; i < ruler.dim; ++i) sum += pow(gap(i) / largest, ruler.p);
  return largest * pow(sum, 1 / ruler.p);
}

}  // namespace hone::kernels::knn
