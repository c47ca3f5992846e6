#include "tests/support/random_precision.h"

#include "kernels/families/builtin.h"
#include "tests/support/check.h"
#include "tests/support/random_conv.h"
#include "tests/support/random_matmul.h"
#include "tests/support/random_refusals.h"

namespace hone::test {

std::vector<Candidates> RandomReductions(const v1::Environment& environment, bool convolutions,
                                         int count) {
  const Registry registry = BuiltinFamilies();
  std::vector<Candidates> all;
  for (Dice dice(0); std::ssize(all) < count;) {
    v1::Problem problem = convolutions ? RandomConv(dice, 200, 40) : RandomMatmul(dice, 300);
    problem.mutable_numerics()->set_precision(
        dice.Of({v1::PRECISION_FP16, v1::PRECISION_MIXED, v1::PRECISION_INT8, v1::PRECISION_INT8}));
    const ProblemInstance instance = Value(registry.Find(problem, environment));
    if (instance.problem().numerics().precision() == v1::PRECISION_UNSPECIFIED) continue;
    const std::vector<v1::Strategy> offered = OfferedStrategies(instance);
    all.push_back({instance, {offered.front(), offered.back()}});
  }
  return all;
}

}  // namespace hone::test
