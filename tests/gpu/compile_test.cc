// NVRTC needs no GPU, so these run wherever the toolkit is installed.
#include "kernels/compile/nvrtc.h"
#include "kernels/measure/instruments_code.h"
#include "tests/support/hopper.h"
#include "tuning/plan.h"
#include "tuning/text.h"

namespace hone::test {
namespace {

void CheckCompiles(v1::Plan plan, const FamilyCode& code, int compute_capability) {
  for (const v1::Module* module : ModulesOf(plan)) {
    const Compiled compiled = Value(Compile(*module, code.sources, compute_capability));
    INFO(module->source() << PairsText(module->constants()) << '\n' << compiled.log);
    CHECK(compiled.image.starts_with("\177ELF"));
    CHECK(compiled.log.empty());
  }
}

TEST_CASE("A sample of matmul's kernels compiles without spills or serialised wgmma") {
  const Subject subject =
      Value(OnHopper(GENERATE("matmul m=4096 n=4096 k=4096 dtype=bf16 layout=nt",
                              "matmul m=512 n=512 k=64 dtype=f16 layout=tn")));
  const std::vector<v1::Strategy> space = StrategiesOf(subject);
  for (size_t i = 1; i < space.size(); i += space.size() / 6)
    CheckCompiles(Value(subject.Plan(space[i])), subject.code(), 90);
}

TEST_CASE("The portable kernels compile for older and newer GPUs") {
  const int compute_capability = GENERATE(75, 90, 120);
  const Subject subject = Value(OnHopper("matmul m=7 n=7 k=7 dtype=f16"));
  CheckCompiles(Value(subject.Plan(subject.MakeSpace()[1])), subject.code(), compute_capability);
  CheckCompiles(subject.MakeReference().plan, subject.code(), compute_capability);
  for (const v1::Module& module : {InstrumentsModule(), CeilingsModule()})
    REQUIRE_OK(Compile(module, InstrumentsCode().sources, compute_capability));
}

TEST_CASE("A compile error names its file and line") {
  v1::Module module;
  module.set_source("a.cu");
  CHECK_ERROR(Compile(module, {{"a.cu", "#include \"b.cuh\"\n"}, {"b.cuh", "\nint x = y;\n"}}, 90),
              kUnknown, "b.cuh(2)");
}

}  // namespace
}  // namespace hone::test
