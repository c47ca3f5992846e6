// NVRTC needs no GPU, so these run wherever the toolkit is installed.
#include <set>

#include "kernels/compile/nvrtc.h"
#include "kernels/measure/instruments_code.h"
#include "tests/support/hopper.h"
#include "tuning/family/plan.h"
#include "tuning/problem/text.h"

namespace hone::test {
namespace {

void CheckCompiles(v1::Plan plan, const FamilyCode& code, int compute_capability) {
  for (const v1::Module* module : ModulesOf(plan)) {
    const Compiled compiled = Value(Compile(*module, code.sources, Gpu(compute_capability)));
    INFO(module->source() << PairsText(module->constants()) << '\n' << compiled.log);
    CHECK(compiled.image.starts_with("\177ELF"));
    CHECK(compiled.log.empty());
  }
}

TEST_CASE("Matmul's best guesses compile without spills or serialised wgmma") {
  const ProblemInstance instance = Value(OnHopper(GENERATE(
      "matmul m=4096 n=4096 k=4096 dtype=bf16 layout=nt",
      "matmul m=512 n=512 k=64 dtype=f16 layout=tn bias=true activation=gelu",
      "matmul m=16 n=4096 k=4096 dtype=fp8 layout=nt scales=row",
      "matmul m=1023 n=1025 k=511 dtype=i8", "matmul m=128 n=128 k=65536 tf32=true layout=nt",
      "matmuls bf16[8,4096] bf16[4096,4096]:[1,4096] bf16[4096,4096]:[1,4096] gate=silu",
      "matmuls bf16[4096,4096] bf16[4096,4096] bf16[4096,4096] gate=gelu",
      "matmuls f16[8,768] f16[768,768]:[1,768] f16[768,64]:[1,768] f16[768] f16[64]",
      "matmuls f16[8192,4096] f16[4096,4096] f16[4096,1024] f16[4096,1024]")));
  const Space space = instance.MakeSpace();
  for (const size_t i : {1, 2, 3})
    CheckCompiles(Value(instance.Plan(space[i])), instance.code(), 90);
}

TEST_CASE("The best guesses for training's rows compile without spills") {
  const ProblemInstance instance =
      Value(OnHopper(GENERATE("layernorm_backward rows=8192 cols=768 dtype=bf16 weight=true",
                              "layernorm_backward rows=200704 cols=96 weight=true",
                              "rmsnorm_backward rows=8192 cols=8192 dtype=bf16 weight=true",
                              "rmsnorm rows=8192 cols=4096 dtype=bf16 weight=true residual=true",
                              "cross_entropy rows=8192 cols=128256 dtype=bf16")));
  const Space space = instance.MakeSpace();
  for (const size_t i : {0, 1, 2})
    CheckCompiles(Value(instance.Plan(space[i])), instance.code(), 90);
}

TEST_CASE("Each kind of kernel compiles for older and newer GPUs") {
  const int compute_capability = GENERATE(75, 80, 89, 120);
  for (const char* problem : {"matmul m=7 n=700 k=700 dtype=f16 layout=nt activation=silu",
                              "matmul m=7 n=700 k=704 dtype=fp8 layout=nt",
                              "conv c=6 size=30x30 k=8 filter=3 dtype=bf16 channels=first"}) {
    const ProblemInstance instance =
        Value(BuiltinFamilies().Find(Value(ParseProblem(problem)), Gpu(compute_capability)));
    std::set<std::string> names = {"cublaslt", "cudnn"};
    for (const v1::Strategy& strategy : StrategiesOf(instance)) {
      if (names.insert(strategy.name()).second)
        CheckCompiles(Value(instance.Plan(strategy)), instance.code(), compute_capability);
    }
    CHECK((names.size() > 3) == (compute_capability >= 80));
    v1::Plan reference = instance.MakeReference().plan;
    REQUIRE_OK(
        Compile(*ModulesOf(reference).at(0), instance.code().sources, Gpu(compute_capability)));
  }
  for (const v1::Module& module : {InstrumentsModule(), CeilingsModule()})
    REQUIRE_OK(Compile(module, InstrumentsCode().sources, Gpu(compute_capability)));
}

TEST_CASE("The example's epilogue and a written one compile into every main loop") {
  const ProblemInstance instance = Value(OnHopper(
      GENERATE("cosface bf16[16,512] bf16[999,512] i64[16]",
               "matmul m=16 n=1000 k=512 dtype=bf16 layout=nt "
               "epilogue=h=bf16(acc+bias);where(skip>0.5,gelu(h),-inf),h,f32(max(h,sigmoid(h)))")));
  const Space space = instance.MakeSpace({}, Breadth::kWhole);
  std::set<std::string> names;
  for (size_t i = 0; i < space.size(); ++i) {
    if (names.insert(space[i].name()).second)
      CheckCompiles(Value(instance.Plan(space[i])), instance.code(), 90);
  }
  CHECK(names == std::set<std::string>{"gemv", "hopper", "portable", "simple"});
  v1::Plan reference = instance.MakeReference().plan;
  REQUIRE_OK(Compile(*ModulesOf(reference).at(0), instance.code().sources, Gpu()));
}

TEST_CASE("A main loop says what a part that does not fit it needs") {
  const auto [loop, constant, value, need] =
      GENERATE(table<std::string, std::string, std::string, std::string>(
          {{"hopper", "EPILOGUE_PART", "AsPlanned", "the epilogue needs output, rows, columns"},
           {"hopper", "SCHEDULER_PART", "Strides", "the scheduler needs Tile operator()"},
           {"hopper", "B_PART", "MatrixOperand<F16,Major::kK>", "wgmma mixes only"},
           {"hopper", "GEOMETRY", "64,64,1,false,Split(0),StoreKind(2),2,{8192,9216}",
            "must fill it"},
           {"portable", "GEOMETRY", "32,32,16,1,1,2,true", "holds exactly one tile"}}));
  const ProblemInstance instance =
      Value(OnHopper("matmul m=512 n=512 k=512 dtype=bf16 layout=nt only=" + loop));
  v1::Plan plan = Value(instance.Plan(instance.MakeSpace()[0]));
  v1::Module& module = *ModulesOf(plan).at(0);
  module.mutable_constants()->at(constant) = value;
  CHECK_ERROR(Compile(module, instance.code().sources, Gpu()), kUnknown, need);
}

TEST_CASE("Row operations and searches compile for older and newer GPUs") {
  const int compute_capability = GENERATE(75, 120);
  for (const char* problem :
       {"layernorm rows=3 cols=99999 dtype=bf16 weight=true", "reduce fn=argmin rows=999 cols=9",
        "layernorm rows=3 cols=99999 statistics=true", "rmsnorm rows=999 cols=9 statistics=true",
        "batchnorm rows=9 cols=64 dtype=bf16 statistics=true",
        "layernorm rows=3 cols=99999 dtype=f16 residual=true", "cross_entropy rows=99 cols=50257",
        "rmsnorm_backward rows=9 cols=99999 dtype=f64 weight=true",
        "layernorm_backward rows=99 cols=7", "batchnorm f16[9,64] f32[64] f32[64]",
        "batchnorm channels=first f64[2,3,6] f64[3] f64[3]",
        "knn queries=70 n=9999 dim=40 k=5 metric=pearson dtype=i8",
        "knn queries=9 n=9999 dim=64 k=5 dtype=f16",
        "distances queries=2 n=99 dim=7 metric=dice"}) {
    const ProblemInstance instance =
        Value(BuiltinFamilies().Find(Value(ParseProblem(problem)), Gpu(compute_capability)));
    for (v1::Plan plan :
         {Value(instance.Plan(instance.MakeSpace()[0])), instance.MakeReference().plan}) {
      for (const v1::Module* module : ModulesOf(plan))
        REQUIRE_OK(Compile(*module, instance.code().sources, Gpu(compute_capability)));
    }
  }
}

TEST_CASE("The steps around a narrower product compile") {
  const std::string precision = GENERATE("fp16", "int8");
  const ProblemInstance instance =
      Value(OnHopper("matmul m=70 n=90 k=50 only=simple precision=" + precision));
  const v1::Plan plan = Value(instance.Plan(instance.MakeSpace()[0]));
  for (const int compute_capability : {75, 90})
    CheckCompiles(plan, instance.code(), compute_capability);
}

TEST_CASE("A compile error names its file and line") {
  v1::Module module;
  module.set_source("a.cu");
  CHECK_ERROR(
      Compile(module, {{"a.cu", "#include \"b.cuh\"\n"}, {"b.cuh", "\nint x = y;\n"}}, Gpu()),
      kUnknown, "b.cuh(2)");
}

}  // namespace
}  // namespace hone::test
