#include "kernels/product/gpu/simple.h"

#include <algorithm>

#include "kernels/product/grouping.h"

namespace hone::kernels::product {

Status AddSimple(v1::Plan& plan, const Job& job) {
  if (!job.is_elementwise()) return Ineligible("it takes matrices, and finishes single elements");
  const Product& product = job.product;
  const Shape& s = product.shape;
  v1::KernelStep kernel = LoopKernel("simple", job, product);
  v1::Argument epilogue = Attach("EPILOGUE", EpilogueOf(job, product), kernel);
  auto& constants = *kernel.mutable_module()->mutable_constants();
  constants["CODED"] = product.is_coded() ? "true" : "false";
  constants["GROUPED"] = product.groups ? "true" : "false";
  kernel.mutable_grid()->set_x(std::min<int64_t>(MostTiles(product, 64, 64), INT32_MAX));
  kernel.mutable_block()->set_x(256);
  AddKernel(plan, std::move(kernel), ScalarArgument(s.batch), ScalarArgument(s.k),
            FactorArgument(product), FactorArgument(Transposed(product)), std::move(epilogue),
            GroupsArgument(product),
            ScalarArgument(product.groups ? PlannedTiles(product, 64, 64, 8) : TileOrder()));
  return OkStatus();
}

}  // namespace hone::kernels::product
