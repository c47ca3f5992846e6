#include "kernels/families/matmul/reference.h"

#include "kernels/families/matmul/to_product.h"
#include "kernels/product/arguments.h"
#include "kernels/product/checks.h"
#include "tuning/problem/tensor.h"

namespace hone::kernels::matmul {

using product::Product;

v1::Problem WithExactOutputs(v1::Problem problem) {
  for (v1::Tensor& output : *problem.mutable_outputs())
    output = *Canonical(MakeTensor(v1::DTYPE_F64, {output.shape().begin(), output.shape().end()}));
  return problem;
}

Reference ReferenceFor(const v1::Problem& problem, v1::DeviceKind kind) {
  const Product given = ProductOf(problem);
  const Product exact = ProductOf(WithExactOutputs(problem));
  v1::Plan plan = EmptyPlan(given);
  plan.mutable_loops()->Assign(exact.loops.begin(), exact.loops.end());
  AddExactProduct(plan, given, exact, AddBounding(plan, given, ElementCount(problem.outputs(0))),
                  kind);
  return {.plan = plan, .checks = ChecksFor(given)};
}

}  // namespace hone::kernels::matmul
