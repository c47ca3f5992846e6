#include "kernels/product/gpu/simple.h"

#include <algorithm>

#include "base/numbers.h"

namespace hone::kernels::product {

Status AddSimple(v1::Plan& plan, const Job& job) {
  if (!job.is_elementwise()) return Ineligible("it takes matrices, and finishes single elements");
  const Product& product = job.product;
  const Shape& s = product.shape;
  v1::KernelStep kernel = LoopKernel("simple", job, product);
  v1::Argument epilogue = Attach("EPILOGUE", EpilogueOf(job, product), kernel);
  kernel.mutable_grid()->set_x(
      std::min<int64_t>(s.batch * CeilDiv(s.m, 64) * CeilDiv(s.n, 64), INT32_MAX));
  kernel.mutable_block()->set_x(256);
  AddKernel(plan, std::move(kernel), SlotArgument(product.a.slot), SlotArgument(product.b.slot),
            ScalarArgument(s), std::move(epilogue));
  return OkStatus();
}

}  // namespace hone::kernels::product
