#include "kernels/common/steps.h"

#include "tuning/family/plan.h"
#include "tuning/measure/trial.h"
#include "tuning/problem/names.h"

namespace hone::kernels {

v1::KernelStep KernelNamed(std::string_view family, std::string_view name) {
  v1::KernelStep kernel;
  kernel.mutable_module()->set_source(fmt::format("kernels/families/{}/{}.cu", family, name));
  kernel.set_function(fmt::format("hone_{}_{}", family, name));
  return kernel;
}

std::string ElementName(v1::DType dtype) {
  switch (dtype) {
    case v1::DTYPE_F16: return "F16";
    case v1::DTYPE_BF16: return "Bf16";
    case v1::DTYPE_F32: return "float";
    case v1::DTYPE_F64: return "double";
    case v1::DTYPE_I8: return "i8";
    case v1::DTYPE_I32: return "int";
    case v1::DTYPE_F8E4M3: return "E4m3";
    case v1::DTYPE_F8E5M2: return "E5m2";
    default: return "no_element_for_" + NameOf(dtype);
  }
}

v1::Argument PointerArgument(int slot, int64_t offset) {
  v1::Argument argument = RecordArgument(offset);
  BindAddress(argument, 0, slot, offset);
  return argument;
}

Status SetOverlap(v1::Plan& plan, const v1::Strategy& strategy, const v1::Environment& gpu) {
  if (ParameterOf(strategy, "overlap") == 0) return OkStatus();
  for (v1::Step& step : *plan.mutable_steps()) step.mutable_kernel()->set_overlaps(true);
  return gpu.compute_capability() >= 90
             ? OkStatus()
             : Ineligible("launches overlap from compute capability 9.0");
}

}  // namespace hone::kernels
