#include "kernels/product/checks.h"

#include <algorithm>
#include <cmath>

#include "tuning/problem/tensor.h"

namespace hone::kernels::product {

// Sums of small integers are exact, so only the output's rounding is allowed, and a dropped tile
// shows however long k is. Random inputs then catch too little precision: their sums are about
// sqrt(k) / 3 large, and gather an error of sqrt(k) roundings, or up to k on tensor cores, which
// truncate.
std::vector<worker::Check> ChecksFor(const Product& product) {
  const double output_roundoff = UnitRoundoff(product.c.dtype);
  const double sum_roundoff = std::min(output_roundoff, UnitRoundoff(v1::DTYPE_F32));
  const auto k = static_cast<double>(product.shape.k);
  // tf32 rounds each factor, and the tensor cores cut fp8's products to about 13 bits.
  const double product_error = product.tf32 || IsFp8(product.a.dtype) ? 0x1p-9 : 0;
  const double sum_error =
      (sum_roundoff * (16 * std::sqrt(k) + k) / 3 + product_error) * std::sqrt(k);

  // The terms add a few roundings of the largest value. A curve may be as coarse as the output.
  const double gain = product.scale_a ? 4 : 1;
  double finishing_error =
      FusionOf(product) == Fusion{} ? 0 : 32 * sum_roundoff * gain * (std::sqrt(k) + 1);
  if (product.activation > Activation::kRelu) finishing_error += 2 * output_roundoff;

  std::vector<worker::Check> checks(2);
  checks[0].set_small_integers(true);
  checks[0].set_relative(output_roundoff);
  checks[0].set_absolute(finishing_error);
  checks[1].set_relative(2 * output_roundoff);
  checks[1].set_absolute(gain * sum_error + finishing_error);
  for (worker::Check& check : checks) {
    for (const auto& scale : {product.scale_a, product.scale_b}) {
      if (scale) check.add_scales(scale->buffer.slot);
    }
    check.set_scale(product.a.dtype == v1::DTYPE_I8 && !check.small_integers() ? 1.0 / 128 : 1);
  }
  return checks;
}

}  // namespace hone::kernels::product
