#include "client/formats/workload.h"
#include "kernels/families/builtin.h"
#include "tests/support/check.h"
#include "tests/support/environments.h"
#include "tuning/problem/text.h"

namespace hone::test {
namespace {

TEST_CASE("A whole space begins with the likely strategies and adds what the model rules out") {
  const Registry registry = BuiltinFamilies();
  for (const auto& [problem, environment] :
       {std::pair("matmul m=300 n=300 k=300", Cpu()),
        {"matmul m=264 n=264 k=136 dtype=bf16 layout=nt", Gpu()},
        {"softmax rows=64 cols=4096 dtype=bf16", Gpu()}}) {
    const ProblemInstance instance =
        Value(registry.Find(Value(ParseProblem(problem)), environment));
    const Space likely = instance.MakeSpace();
    const Space whole = instance.MakeSpace({}, Breadth::kWhole);
    INFO(problem);
    CHECK(whole.size() > likely.size());
    for (size_t i = 0; i < likely.size(); ++i)
      REQUIRE(StrategyText(whole[i]) == StrategyText(likely[i]));
  }
}

}  // namespace
}  // namespace hone::test
