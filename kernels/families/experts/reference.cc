#include <oneapi/tbb/parallel_for.h>

#include <algorithm>
#include <cmath>

#include "kernels/common/attributes.h"
#include "kernels/families/experts/exact_routing.h"
#include "kernels/families/experts/strategies.h"
#include "kernels/product/exact_formula.h"
#include "kernels/product/exact_product.h"
#include "kernels/product/grouping.h"
#include "tuning/problem/tensor.h"

namespace hone::kernels::experts {
namespace {

// The bytes of the tensor, whatever its strides.
template <typename Index>
std::string IndexSample(const v1::Tensor& tensor, const std::vector<int>& chosen) {
  std::vector<Index> span(SpanBytes(tensor) / sizeof(Index));
  const int64_t top = tensor.shape(1);
  for (int64_t pair = 0; pair < std::ssize(chosen); ++pair)
    span[pair / top * tensor.strides(0) + pair % top * tensor.strides(1)] = chosen[pair];
  return SampleBytes(span);
}

// The inputs are such that the gates' sums are about 1, and an expert's result about 0.4
// sqrt(inner). Its error is that of three roundings, or for fp8 that of rounding the second
// product's input. The tolerance is some eight deviations of that.
worker::Check CheckWith(const Layer& layer, const std::vector<int>& chosen) {
  worker::Check check;
  const v1::Tensor& indices = layer.problem.inputs(1);
  (*check.mutable_samples())[1] =
      (indices.dtype() == v1::DTYPE_I64 ? IndexSample<i64> : IndexSample<int>)(indices, chosen);
  (*check.mutable_magnitudes())[0] = 3 / std::sqrt(static_cast<double>(layer.hidden));
  for (const Weights& weights : {layer.gate_up, layer.down}) {
    if (!weights.coding) continue;
    const int slot = weights.coding->scales.buffer.slot;
    (*check.mutable_magnitudes())[slot] = layer.is_fp8() ? 1.5 : 0.125;
  }
  const double roundoff = std::max(UnitRoundoff(layer.dtype()), 0x1p-18);
  check.set_relative(2 * roundoff);
  check.set_absolute((layer.is_fp8() ? 0.22 : 12 * roundoff) * 0.4 *
                     std::sqrt(static_cast<double>(layer.top * (layer.inner + 64))));
  return check;
}

// The second is timed. In the first, half of the pairs have one expert, and some have none.
std::vector<worker::Check> ChecksFor(const Layer& layer) {
  const std::vector<int> usual = product::UnevenRouting(layer.tokens, layer.top, layer.experts);
  std::vector<int> odd = usual;
  const auto experts = static_cast<int>(layer.experts);
  for (size_t pair = 1; pair < odd.size(); pair += 2)
    odd[pair] =
        std::array{experts - 1, -1, experts - 1, experts}.at(pair % 32 < 8 ? pair / 2 % 4 : 0);
  return {CheckWith(layer, odd), CheckWith(layer, usual)};
}

}  // namespace

Reference ReferenceFor(const Layer& layer, v1::DeviceKind kind) {
  v1::Plan plan;
  const Workspace workspace(plan, layer, v1::DTYPE_F64, false);
  const auto add = [&](ExactStep::Kind what) {
    const v1::Argument routing = RoutingArgument(layer, workspace);
    const v1::Argument step =
        ScalarArgument(ExactStep{what, layer.dtype(), layer.problem.inputs(1).dtype(),
                                 layer.problem.inputs(2).dtype(), layer.is_fp8() ? 1 : 0});
    if (kind == v1::DEVICE_KIND_CPU) {
      AddHostCall(plan, "experts_reference", {routing, step});
    } else {
      v1::KernelStep kernel = KernelNamed("experts", "reference");
      kernel.mutable_grid()->set_x(2048);
      kernel.mutable_block()->set_x(128);
      AddKernel(plan, std::move(kernel), routing, step);
    }
  };
  for (const auto what : {ExactStep::kEnds, ExactStep::kPlaces, ExactStep::kRows}) add(what);
  std::vector<product::Job> jobs = UpOf(layer, workspace).jobs;
  jobs.push_back(DownOf(layer, workspace));
  for (product::Job& job : jobs) {
    job.product.fusion.affine = product::Affine();  // No element needs a bound of its own.
    AddExactProduct(plan, job.product, job.product, ScalarArgument(product::Bounding{}), kind);
  }
  add(ExactStep::kOutput);
  return {.plan = plan, .checks = ChecksFor(layer)};
}

void RunReferenceStep(std::span<void* const> arguments) {
  const auto routing = ValueOf<Routing>(arguments[0]);
  const auto step = ValueOf<ExactStep>(arguments[1]);
  tbb::parallel_for(i64{0}, step.CountFor(routing), [&](i64 index) { step.Do(routing, index); });
}

}  // namespace hone::kernels::experts
