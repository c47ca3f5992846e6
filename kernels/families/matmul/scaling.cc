#include "kernels/families/matmul/scaling.h"

#include <algorithm>

#include "base/numbers.h"
#include "kernels/families/matmul/to_product.h"
#include "kernels/product/cpu/cost.h"
#include "kernels/product/cpu/loop.h"
#include "kernels/product/cpu/micro.h"
#include "tuning/problem/tensor.h"

namespace hone::kernels::matmul {
namespace {

constexpr int64_t kLeastSide = 512;  // Packing the factors is then a small part of the time.

}  // namespace

Scaling ScalingOf(const v1::Problem& problem, const v1::Environment& cpu) {
  const v1::Tensor& a = problem.inputs(0);
  const bool has_rows = a.shape_size() > 1;
  const bool has_columns = problem.inputs(1).shape_size() > 1;
  const std::string batch = "abcdef";
  Scaling scaling{.axes = {batch + "mk", has_columns ? batch + "kn" : "k"},
                  .least = {{'k', product::kMaxDepth}, {'m', kLeastSide}, {'n', kLeastSide}}};
  scaling.axes.resize(TensorsOf(problem).size(),
                      batch + (has_rows ? "m" : "") + (has_columns ? "n" : ""));
  // A batch that shares its B counts as more rows.
  const int64_t rows = has_rows ? a.shape(a.shape_size() - 2) : 1;
  for (const char axis : batch)
    scaling.least[axis] = std::max<int64_t>(CeilDiv(kLeastSide, rows), 2);
  scaling.estimate = [product = JobOf(problem).product, cpu](const v1::Strategy& strategy) {
    const StatusOr<product::CpuCall> call = product::CpuCallOf(product, cpu, strategy);
    return call.ok() ? product::ScheduledCycles(*call, cpu.core_cache_bytes()) : 1;
  };
  return scaling;
}

}  // namespace hone::kernels::matmul
