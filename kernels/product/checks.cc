#include "kernels/product/checks.h"

#include <algorithm>
#include <cmath>

#include "kernels/product/arguments.h"
#include "kernels/product/exact_formula.h"
#include "tuning/family/plan.h"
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
  const Fusion& fusion = product.fusion;
  const Program& program = fusion.program;
  const double gain = fusion.scales.empty() ? 1 : 4;
  double finishing_error = program.is_plain() ? 0 : 32 * sum_roundoff * gain * (std::sqrt(k) + 1);
  if (std::ranges::any_of(program.steps, IsCurve, &Step::op))
    finishing_error += 2 * output_roundoff;

  std::vector<int> positive = TermsThatShouldBePositive(program);
  positive.insert(positive.end(), fusion.scales.begin(), fusion.scales.end());

  std::vector<worker::Check> checks(2);
  checks[0].set_small_integers(true);
  checks[0].set_relative(output_roundoff);
  checks[0].set_absolute(finishing_error);
  checks[1].set_relative(2 * output_roundoff);
  checks[1].set_absolute(gain * sum_error + finishing_error);
  for (worker::Check& check : checks) {
    for (const int term : positive) check.add_scales(fusion.terms[term].buffer.slot);
    // Any other formula may stretch an error as it likes, and differently for each element.
    if (!fusion.affine) check.set_sum_error(check.small_integers() ? 0 : sum_error);
    check.set_scale(product.a.dtype == v1::DTYPE_I8 && !check.small_integers() ? 1.0 / 128 : 1);
  }
  return checks;
}

v1::Argument AddBounding(v1::Plan& reference, const Product& product, int64_t elements) {
  if (product.fusion.affine) return ScalarArgument(Bounding{});
  v1::Argument argument = RecordArgument(Bounding{elements, 0});
  BindScalar(argument, offsetof(Bounding, sum_error), product.workspace_slot + 1);
  v1::Scalar& scalar = *reference.add_scalars();
  scalar.set_name("sum_error");
  scalar.set_dtype(v1::DTYPE_F64);
  scalar.set_value(BytesOfValue(0.0));
  return argument;
}

void SetExactFormula(const Product& product, v1::KernelStep& kernel) {
  auto& constants = *kernel.mutable_module()->mutable_constants();
  constants["FORMULA"] = FormulaText(product);
  constants["BOUNDS"] = product.fusion.affine ? "false" : "true";
}

}  // namespace hone::kernels::product
