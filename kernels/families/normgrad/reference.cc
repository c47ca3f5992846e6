#include <oneapi/tbb/parallel_for.h>

#include <algorithm>
#include <cmath>

#include "base/numbers.h"
#include "kernels/common/steps.h"
#include "kernels/families/normgrad/exact.h"
#include "kernels/families/normgrad/strategies.h"
#include "tuning/family/plan.h"
#include "tuning/problem/tensor.h"

namespace hone::kernels::normgrad {
namespace {

// On small integers, with an rstd of a half or one, the sums down the columns are exact.
worker::Check CheckOf(const Task& task, bool small_integers) {
  const double output_roundoff = UnitRoundoff(task.dtype);
  const double sum_roundoff = std::min(output_roundoff, UnitRoundoff(v1::DTYPE_F32));
  const double least = task.dtype == v1::DTYPE_F16 ? 0x1p-24 : 0;
  const auto rows = static_cast<double>(task.backward.rows);
  worker::Check check;
  check.set_small_integers(small_integers);
  check.add_scales(task.rstd_slot());
  check.set_scale(0.5);
  check.set_relative(2 * output_roundoff);
  check.set_absolute(least + (small_integers ? 0 : 4 * sum_roundoff * (rows + 16)));
  worker::Check::Allowance& of_dx = (*check.mutable_allowances())[0];
  of_dx.set_relative(2 * output_roundoff);
  of_dx.set_absolute(least + sum_roundoff * (64 + 8 * std::sqrt(task.backward.columns)));
  return check;
}

}  // namespace

Reference ReferenceFor(const Task& task, v1::DeviceKind kind) {
  const std::vector checks = {CheckOf(task, true), CheckOf(task, false)};
  if (kind == v1::DEVICE_KIND_CPU)
    return {HostPlan(kReferenceFunction, {task.BackwardArgument(), ScalarArgument(task.dtype)}),
            checks};

  v1::KernelStep kernel = KernelNamed("normgrad", "reference");
  (*kernel.mutable_module()->mutable_constants())["ELEMENT"] = ElementName(task.dtype);
  const int64_t lines = task.backward.rows + task.backward.columns;
  kernel.mutable_grid()->set_x(std::min<int64_t>(CeilDiv(lines, 32), 1 << 16));
  kernel.mutable_block()->set_x(32);
  return {KernelPlan(std::move(kernel), task.BackwardArgument()), checks};
}

void RunReference(std::span<void* const> arguments) {
  const auto backward = ValueOf<Backward>(arguments[0]);
  WithFloat(ValueOf<v1::DType>(arguments[1]), [&]<typename Element>(Element) {
    tbb::parallel_for(i64{0}, backward.rows + backward.columns,
                      [&](i64 line) { WriteExactLine<Element>(backward, line); });
  });
}

}  // namespace hone::kernels::normgrad
