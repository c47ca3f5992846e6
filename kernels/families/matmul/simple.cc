#include <algorithm>

#include "base/numbers.h"
#include "kernels/families/matmul/strategies.h"
#include "tuning/plan.h"
#include "tuning/trial.h"

namespace hone::matmul {

v1::Strategy SimpleStrategy() { return MakeStrategy(v1::STRATEGY_KIND_GPU, "simple"); }

v1::Plan PlanSimple(const Product& product) {
  const Shape& s = product.shape;
  v1::KernelStep kernel;
  kernel.mutable_module()->set_source("kernels/families/matmul/simple.cu");
  (*kernel.mutable_module()->mutable_constants())["ELEMENT"] = ElementName(product.dtype);
  kernel.set_function("hone_matmul_simple");
  kernel.mutable_grid()->set_x(
      std::min<int64_t>(s.batch * CeilDiv(s.m, 64) * CeilDiv(s.n, 64), INT32_MAX));
  kernel.mutable_block()->set_x(256);
  return KernelPlan(std::move(kernel), SlotArgument(product.a.slot), SlotArgument(product.b.slot),
                    SlotArgument(product.c.slot), ScalarArgument(s));
}

}  // namespace hone::matmul
