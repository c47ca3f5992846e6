#include <oneapi/tbb/parallel_for.h>

#include <algorithm>

#include "base/numbers.h"
#include "kernels/common/attributes.h"
#include "kernels/common/steps.h"
#include "kernels/families/rows/exact_row.h"
#include "kernels/families/rows/strategies.h"
#include "tuning/family/plan.h"
#include "tuning/problem/tensor.h"

namespace hone::kernels::rows {
namespace {

struct OneThread {
  i64 first = 0;
  i64 step = 1;

  static double Fold(double value, const auto& /*combine*/) { return value; }
};

// Both ends of a row, columns all over it, and some rows that are ignored.
std::vector<int64_t> TargetsFor(const Table& table) {
  constexpr int64_t kPrime = 7919;
  std::vector<int64_t> targets(table.rows);
  for (int64_t row = 0; row < table.rows; ++row) {
    const int64_t column = row == 0 ? table.columns - 1 : (row - 1) * kPrime % table.columns;
    targets[row] = row % 8 == 2 ? table.ignored : column;
  }
  return targets;
}

// Extremes are exact, and so are sums of small integers. A softmax has only a relative allowance,
// but for f16's subnormals: any other would pass a long row of zeros.
worker::Check CheckOf(const Task& task, bool small_integers) {
  const Function f = task.function;
  const auto n = static_cast<double>(task.table.columns);
  const double output_roundoff = UnitRoundoff(task.dtype);
  const double sum_roundoff = std::min(output_roundoff, UnitRoundoff(v1::DTYPE_F32));
  const double drift = sum_roundoff * (64 + 8 * std::sqrt(n));
  double relative = 2 * output_roundoff + (IsMap(f) ? drift : 0);
  double absolute = task.dtype == v1::DTYPE_F16 ? 0x1p-24 : 0;
  if (f == Function::kLogSoftmax) absolute += drift;
  // The mean's rounding is divided by the deviation, which in a short row can be near zero.
  const double gain =
      std::min(1 / std::sqrt(task.table.eps), std::pow(1e9, 1 / std::max(n - 1, 1.0)));
  const double centring = f == Function::kLayerNorm ? 4 * sum_roundoff * gain : 0;
  if (f == Function::kLayerNorm) absolute += drift + centring;
  if (!IsMap(f) && !small_integers)
    absolute += sum_roundoff * (n + 16) / (f == Function::kMean ? n : 1);
  if (IsExtreme(f)) relative = absolute = 0;

  worker::Check check;
  check.set_small_integers(small_integers);
  check.set_relative(relative);
  check.set_absolute(absolute);

  // The statistics have the precision of the sums, however coarse y is.
  auto& allowances = *check.mutable_allowances();
  const double largest = task.residual ? 2 : 1;
  if (task.residual) allowances[1].set_relative(0);
  if (task.statistics > 1) allowances[task.outputs() - 2].set_absolute(16 * largest * sum_roundoff);
  if (task.statistics > 0) allowances[task.outputs() - 1].set_relative(drift + centring);
  if (task.targeted) {
    allowances[1].set_absolute(2 * drift);
    (*check.mutable_samples())[1] = SampleBytes(TargetsFor(task.table));
  }
  return check;
}

}  // namespace

Reference ReferenceFor(const Task& task, v1::DeviceKind kind) {
  Reference reference{.plan = {}, .checks = {CheckOf(task, true), CheckOf(task, false)}};
  if (kind == v1::DEVICE_KIND_CPU) {
    AddHostCall(reference.plan, kReferenceFunction,
                {task.TableArgument(), ScalarArgument(task.order), ScalarArgument(task.function),
                 ScalarArgument(task.dtype)});
    return reference;
  }
  v1::KernelStep kernel = KernelNamed("rows", "reference");
  (*kernel.mutable_module()->mutable_constants())["ELEMENT"] = ElementName(task.dtype);
  kernel.mutable_grid()->set_x(std::clamp<int64_t>(task.table.rows, 1, 1 << 16));
  kernel.mutable_block()->set_x(32 * std::clamp<int64_t>(task.table.columns / 512, 1, 32));
  AddKernel(reference.plan, std::move(kernel), task.TableArgument(), ScalarArgument(task.order),
            ScalarArgument(task.function));
  return reference;
}

void RunReference(std::span<void* const> arguments) {
  const auto table = ValueOf<Table>(arguments[0]);
  const auto order = ValueOf<RowOrder>(arguments[1]);
  WithFloat(ValueOf<v1::DType>(arguments[3]), [&]<typename Element>(Element) {
    tbb::parallel_for(i64{0}, table.rows, [&](i64 row) {
      WriteExactRow<Element>(ValueOf<Function>(arguments[2]), table, order, row, OneThread{});
    });
  });
}

}  // namespace hone::kernels::rows
