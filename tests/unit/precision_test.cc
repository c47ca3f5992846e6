// Reduced precisions, and the other settings that narrow the choice of strategies.
#include <fmt/format.h>

#include <set>

#include "tests/support/hopper.h"
#include "tests/support/random_precision.h"
#include "tuning/live/calibration.h"
#include "tuning/problem/numerics.h"

namespace hone::test {
namespace {

std::string NumericsOf(const std::string& problem) {
  return NumericsText(Value(OnHopper(problem)).problem().numerics());
}

TEST_CASE("A key has the precision that is really used") {
  const std::string product = "matmul m=8 n=8 k=8 ";
  CHECK(NumericsOf(product + "precision=int8 tf32=true") == " precision=int8");
  CHECK(NumericsOf(product + "precision=int8 batch=2") == " precision=mixed");
  CHECK(NumericsOf("conv c=8 size=8x8 k=8 filter=3 precision=int8") == " precision=fp16");
  CHECK(NumericsOf(product + "tensor_cores=false tf32=true") == " tensor_cores=false");
  for (const std::string& problem :
       {product + "precision=fp32 tensor_cores=true", product + "precision=adaptive max_error=1",
        product + "precision=fp16 tf32=true mixed_precision=false",
        product + "precision=int8 dtype=bf16", std::string("softmax rows=2 cols=2 precision=fp16")})
    CHECK(NumericsOf(problem).empty());
  const ProblemInstance instance = Value(OnHopper(product + "precision=mixed bias=true"));
  CHECK(Value(OnHopper(instance.label())).key().id() == instance.key().id());
  CHECK_ERROR(ParseProblem(product + "precision=half"), kInvalidArgument, "precision: 'half'");
  CHECK_ERROR(ParseProblem(product + "max_error=nan"), kInvalidArgument, "max_error: 'nan'");
}

TEST_CASE("Without tensor cores only strategies that cannot use them are left") {
  const auto names = [](const std::string& problem) {
    std::set<std::string> found;
    for (const v1::Strategy& strategy :
         StrategiesOf(Value(OnHopper(problem + " tensor_cores=false"))))
      found.insert(strategy.name());
    return fmt::format("{}", fmt::join(found, " "));
  };
  CHECK(names("matmul m=16 n=512 k=512 layout=nt dtype=bf16") == "simple");
  CHECK(names("matmul m=512 n=512 k=512 tf32=true") == "cublaslt portable simple");
  CHECK(names("matmul m=512 n=512 k=512 precision=int8") == "simple");
  CHECK(names("conv c=64 size=8x8 k=64 filter=3 dtype=f16") == "simple");
  CHECK(names("knn queries=16 n=9999 dim=64 k=5 dtype=f16") == "stream");
}

TEST_CASE("The CPU is right in each reduced precision") {
  Rig rig(v1::DEVICE_KIND_CPU);
  for (const bool convolutions : {false, true})
    rig.Verify(RandomReductions(rig.environment(), convolutions, 60));
}

TEST_CASE("Calibration takes the fastest precision within the bound") {
  const auto chosen = [](double bound, float in_fp16) {
    const std::map<v1::Precision, Rehearsal> runs = {{v1::PRECISION_FP32, {100, {3, 4, NAN}}},
                                                     {v1::PRECISION_MIXED, {30, {3, 4.005, NAN}}},
                                                     {v1::PRECISION_FP16, {20, {3, in_fp16, NAN}}},
                                                     {v1::PRECISION_INT8, {25, {3, 4.5, NAN}}}};
    return Value(Calibrate(bound, [&](v1::Precision precision) { return runs.at(precision); }))
        .precision;
  };
  CHECK(chosen(1e-4, 4.05) == v1::PRECISION_FP32);
  CHECK(chosen(2e-3, 4.05) == v1::PRECISION_MIXED);
  CHECK(chosen(1, 4.05) == v1::PRECISION_FP16);
  CHECK(chosen(1, INFINITY) == v1::PRECISION_INT8);
}

}  // namespace
}  // namespace hone::test
