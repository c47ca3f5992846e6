#include "kernels/product/job.h"

namespace hone::kernels::product {

Part EpilogueOf(const Job& job, const Product& planned) {
  if (job.epilogue) return job.epilogue->part;
  return {"kernels/device/fused.cuh", "Fused", FusedArgument(planned)};
}

Part SchedulerOf(const Job& job) {
  return job.scheduler ? *job.scheduler : Part{"kernels/device/tile_order.h", "AsPlanned"};
}

std::optional<Lines> RowsToStore(const Job& job, const Product& planned) {
  if (job.epilogue && job.epilogue->strip_columns > 0) return std::nullopt;
  const std::optional<Lines> lines = LinesOfC(planned);
  return lines && lines->are_rows ? lines : std::nullopt;
}

v1::KernelStep LoopKernel(std::string_view loop, const Job& job, const Product& planned) {
  v1::KernelStep kernel;
  kernel.mutable_module()->set_source(fmt::format("kernels/product/gpu/{}.cu", loop));
  kernel.set_function(fmt::format("hone_{}_{}", job.family, loop));
  (*kernel.mutable_module()->mutable_constants())["KERNEL"] = kernel.function();
  SetTypes(planned, kernel);
  return kernel;
}

v1::Argument Attach(const std::string& role, Part part, v1::KernelStep& kernel) {
  auto& constants = *kernel.mutable_module()->mutable_constants();
  constants[role + "_FILE"] = '"' + part.file + '"';
  constants[role + "_PART"] = std::move(part.type);
  constants.insert(part.constants.begin(), part.constants.end());
  return std::move(part.argument);
}

}  // namespace hone::kernels::product
