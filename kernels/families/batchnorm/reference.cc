#include <oneapi/tbb/parallel_for.h>

#include <algorithm>

#include "kernels/common/steps.h"
#include "kernels/families/batchnorm/strategies.h"
#include "tuning/family/plan.h"
#include "tuning/problem/tensor.h"

namespace hone::kernels::batchnorm {

Reference ReferenceFor(const Task& task, v1::DeviceKind kind) {
  const double output_roundoff = UnitRoundoff(task.types.element);
  const double sum_roundoff = std::min(output_roundoff, UnitRoundoff(v1::DTYPE_F32));
  worker::Check check;
  check.add_scales(2);  // A variance is positive.
  check.set_scale(0.5);
  check.set_relative(2 * output_roundoff);
  check.set_absolute(32 * sum_roundoff);
  if (task.statistics) {
    (*check.mutable_allowances())[1].set_relative(0);  // The mean is a copy.
    (*check.mutable_allowances())[2].set_relative(8 * sum_roundoff);
  }
  if (kind == v1::DEVICE_KIND_CPU)
    return {HostPlan(kReferenceFunction, {task.LayerArgument(), ScalarArgument(task.types)}),
            {check}};

  v1::KernelStep kernel = KernelNamed("batchnorm", "reference");
  kernel.mutable_module()->mutable_constants()->insert(
      {{"ELEMENT", ElementName(task.types.element)}, {"TERM", ElementName(task.types.term)}});
  kernel.mutable_grid()->set_x(std::clamp<int64_t>(task.layer.count / 256, 1, 1 << 16));
  kernel.mutable_block()->set_x(256);
  return {KernelPlan(std::move(kernel), task.LayerArgument()), {check}};
}

void RunReference(std::span<void* const> arguments) {
  const auto layer = ValueOf<Layer>(arguments[0]);
  ValueOf<Types>(arguments[1]).Visit([&]<typename Element, typename Term>(Element, Term) {
    tbb::parallel_for(i64{0}, layer.count,
                      [&](i64 index) { WriteExactElement<Element, Term>(layer, index); });
  });
}

}  // namespace hone::kernels::batchnorm
