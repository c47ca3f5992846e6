#include "kernels/families/matmul/reference.h"

#include <oneapi/tbb/parallel_for.h>

#include <algorithm>
#include <array>
#include <cmath>

#include "base/numbers.h"
#include "kernels/families/matmul/exact_sum.h"
#include "kernels/families/matmul/strategies.h"
#include "tuning/plan.h"
#include "tuning/tensor.h"

namespace hone::matmul {
namespace {

template <typename Element>
void Multiply(const Element* a, const Element* b, double* c, const Shape& s) {
  // Squares of C, so that each element that is read serves a whole line of sums.
  constexpr i64 kSide = 16;
  const i64 down = CeilDiv(s.m, kSide);
  const i64 across = CeilDiv(s.n, kSide);
  tbb::parallel_for(i64{0}, s.batch * down * across, [&](i64 square) {
    const i64 batch = square / (down * across);
    const i64 row = square / across % down * kSide;
    const i64 column = square % across * kSide;
    const i64 rows = std::min(kSide, s.m - row);
    const i64 columns = std::min(kSide, s.n - column);
    std::array<std::array<ExactSum<Element>, kSide>, kSide> sums;
    std::array<double, kSide> line{};
    for (i64 k = 0; k < s.k; ++k) {
      for (i64 j = 0; j < columns; ++j) line[j] = Widen(b[s.b.At(batch, k, column + j)]);
      for (i64 i = 0; i < rows; ++i) {
        const double factor = Widen(a[s.a.At(batch, row + i, k)]);
        for (i64 j = 0; j < kSide; ++j) sums[i][j].Add(factor, line[j]);
      }
    }
    for (i64 i = 0; i < rows; ++i) {
      for (i64 j = 0; j < columns; ++j)
        c[(batch * s.m + row + i) * s.n + column + j] = sums[i][j].Value();
    }
  });
}

// Sums of small integers are exact, so only the output's rounding is allowed, and a dropped tile
// shows however long k is. Random inputs then catch too little precision: their sums are about
// sqrt(k) / 3 large, and gather an error of sqrt(k) roundings, or up to k on tensor cores, which
// truncate.
std::vector<worker::Check> ChecksFor(const Product& product) {
  const double output_roundoff = UnitRoundoff(product.dtype);
  const double sum_roundoff = std::min(output_roundoff, UnitRoundoff(v1::DTYPE_F32));
  const auto k = static_cast<double>(product.shape.k);
  std::vector<worker::Check> checks(2);
  checks[0].set_small_integers(true);
  checks[0].set_relative(output_roundoff);
  checks[1].set_relative(2 * output_roundoff);
  checks[1].set_absolute(sum_roundoff * (16 * std::sqrt(k) + k) * std::sqrt(k) / 3);
  return checks;
}

v1::Plan PlanFor(const Product& product, v1::DeviceKind kind) {
  const Shape& s = product.shape;
  if (kind == v1::DEVICE_KIND_CPU) {
    return HostPlan(kReferenceFunction, {SlotArgument(0), SlotArgument(1), SlotArgument(2),
                                         ScalarArgument(s), ScalarArgument(product.dtype)});
  }
  v1::KernelStep kernel;
  kernel.mutable_module()->set_source("kernels/families/matmul/reference.cu");
  (*kernel.mutable_module()->mutable_constants())["ELEMENT"] = ElementName(product.dtype);
  kernel.set_function("hone_matmul_reference");
  kernel.mutable_grid()->set_x(
      std::min<int64_t>(s.batch * CeilDiv(s.m, 32) * CeilDiv(s.n, 32), INT32_MAX));
  kernel.mutable_block()->set_x(128);
  return KernelPlan(std::move(kernel), SlotArgument(0), SlotArgument(1), SlotArgument(2),
                    ScalarArgument(s));
}

}  // namespace

Reference ReferenceFor(const Product& product, v1::DeviceKind kind) {
  return {.plan = PlanFor(product, kind), .checks = ChecksFor(product)};
}

void RunReference(std::span<void* const> arguments) {
  WithElement(ValueOf<v1::DType>(arguments[4]), [&]<typename Element>(Element) {
    Multiply(ValueOf<const Element*>(arguments[0]), ValueOf<const Element*>(arguments[1]),
             ValueOf<double*>(arguments[2]), ValueOf<Shape>(arguments[3]));
  });
}

}  // namespace hone::matmul
