#include <algorithm>

#include "base/numbers.h"
#include "kernels/families/matmul/arguments.h"
#include "kernels/families/matmul/strategies.h"
#include "tuning/family/plan.h"

namespace hone::matmul {

void AddSimple(v1::Plan& plan, const Product& product) {
  const Shape& s = product.shape;
  v1::KernelStep kernel = KernelNamed("matmul", "simple");
  SetTypes(product, kernel);
  kernel.mutable_grid()->set_x(
      std::min<int64_t>(s.batch * CeilDiv(s.m, 64) * CeilDiv(s.n, 64), INT32_MAX));
  kernel.mutable_block()->set_x(256);
  AddKernel(plan, std::move(kernel), SlotArgument(product.a.slot), SlotArgument(product.b.slot),
            ScalarArgument(s), DestinationArgument(product));
}

}  // namespace hone::matmul
