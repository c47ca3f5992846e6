#include "tests/support/random_rows.h"

#include <cmath>

#include "base/numbers.h"
#include "client/formats/workload.h"
#include "kernels/common/attributes.h"
#include "kernels/families/builtin.h"
#include "tests/support/check.h"
#include "tests/support/random_inputs.h"
#include "tests/support/random_refusals.h"
#include "tuning/problem/tensor.h"
#include "tuning/problem/text.h"

namespace hone::test {
namespace {

void AddStatistics(v1::Problem& problem, int count, const std::vector<int64_t>& shape) {
  (*problem.mutable_attributes())["statistics"] = "true";
  const bool wide = problem.inputs(0).dtype() == v1::DTYPE_F64;
  for (int i = 0; i < count; ++i)
    *problem.add_outputs() = MakeTensor(wide ? v1::DTYPE_F64 : v1::DTYPE_F32, shape);
}

}  // namespace

v1::Problem RandomRows(Dice& dice, int64_t elements) {
  v1::Problem problem;
  problem.set_operation(dice.Of({"softmax", "log_softmax", "layernorm", "layernorm", "rmsnorm",
                                 "l2norm", "cross_entropy", "reduce", "reduce", "reduce"}));
  const v1::DType dtype =
      dice.Of({v1::DTYPE_F16, v1::DTYPE_BF16, v1::DTYPE_F32, v1::DTYPE_F32, v1::DTYPE_F64});
  const int64_t columns = RoundUp(
      1 + dice.Below(dice.Of<int64_t>({20, 300, elements / 40, elements / 4})), dice.Of({1, 8}));
  std::vector<int64_t> shape(dice.Of({0, 1, 1, 1, 2, 3}));
  for (int64_t& size : shape) size = 1 + dice.Below(shape.size() == 1 ? elements / columns : 3);
  shape.push_back(columns);
  *problem.add_inputs() = RandomLines(dice, dtype, shape);
  const int64_t terms = problem.operation() == "layernorm"
                            ? dice.Below(3)
                            : dice.Below(problem.operation() == "rmsnorm" ? 2 : 1);
  for (int64_t i = 0; i < terms; ++i) *problem.add_inputs() = RandomLines(dice, dtype, {columns});
  if (problem.operation() != "reduce") {
    *problem.add_outputs() = dice.OneIn(3) ? RandomLines(dice, dtype, shape) : problem.inputs(0);
    const bool centres = problem.operation() == "layernorm";
    const bool is_norm = centres || problem.operation() == "rmsnorm";
    shape.pop_back();
    if (is_norm && dice.OneIn(2)) {
      (*problem.mutable_attributes())["roles"] = "residual";
      *problem.add_inputs() = problem.inputs(0);
      *problem.add_outputs() = problem.outputs(0);
    }
    if (is_norm && !dice.OneIn(3)) AddStatistics(problem, centres ? 2 : 1, shape);
    if (problem.operation() == "cross_entropy") {
      (*problem.mutable_attributes())["ignore_index"] = dice.Of({"-100", "0"});
      *problem.add_inputs() = MakeTensor(v1::DTYPE_I64, shape);
      *problem.add_outputs() = MakeTensor(kernels::StatisticsType(dtype), shape);
    }
    return problem;
  }
  const std::string fn = (*problem.mutable_attributes())["fn"] =
      dice.Of({"sum", "mean", "min", "max", "argmin", "argmax"});
  shape.pop_back();
  *problem.add_outputs() = RandomLines(dice, fn.starts_with("arg") ? v1::DTYPE_I64 : dtype, shape);
  return problem;
}

std::vector<Candidates> RandomRowCases(const v1::Environment& gpu, int first_seed, int count) {
  const Registry registry = BuiltinFamilies();
  std::vector<Candidates> cases;
  for (int seed = first_seed; seed < first_seed + count; ++seed) {
    Dice dice(seed);
    cases.push_back({registry.Find(RandomRows(dice, 200'000), gpu).value(), {}});
    auto& [instance, strategies] = cases.back();
    strategies.push_back(OfferedStrategies(instance).front());
    for (const std::string name :
         {dice.Of({"thread", "warp", "block"}), dice.Of({"cluster", "split"})}) {
      Extras extras = {{"threads", {1, 2, 8, 32, 64, 96, 256, 1024}},
                       {"items", {1, 2, 3, 8}},
                       {"vector", {2, 4, 8, 16, 16, 16}}};
      if (name == "thread" && *instance.problem().inputs(0).shape().rbegin() > 5000)
        continue;  // Its one sum would drift.
      if (name == "cluster" || name == "split") extras[name] = {2, 3, 8, 40};
      if (const auto strategy = RandomStrategy(dice, instance, name, 0, extras))
        strategies.push_back(*strategy);
    }
  }
  return cases;
}

Candidates RandomBatchNorm(int seed, const v1::Environment& device) {
  static const Registry kRegistry = BuiltinFamilies();
  Dice dice(seed);
  const auto tensor = [&](v1::DType dtype, const std::vector<int64_t>& shape) {
    v1::Tensor made = MakeTensor(dtype, shape);
    if (dice.OneIn(8)) made.set_alignment(ElementBytes(dtype) * dice.Of({1, 2, 4}));
    return made;
  };
  const v1::DType dtype = dice.Of({v1::DTYPE_F16, v1::DTYPE_BF16, v1::DTYPE_F32, v1::DTYPE_F64});
  const v1::DType term = ElementBytes(dtype) == 2 && dice.OneIn(2) ? v1::DTYPE_F32 : dtype;
  std::vector<int64_t> shape(2 + dice.Below(2));
  for (int64_t& size : shape) size = RoundUp(1 + dice.Below(40), dice.Of({1, 8, 8}));
  const bool first = dice.OneIn(2);

  v1::Problem problem;
  problem.set_operation("batchnorm");
  (*problem.mutable_attributes())["channels"] = first ? "first" : "last";
  (*problem.mutable_attributes())["eps"] = dice.Of({"1e-5", "0.25"});
  *problem.add_inputs() = tensor(dtype, shape);
  for (int64_t left = 2 + dice.Below(3); left > 0; --left)
    *problem.add_inputs() = tensor(term, {first ? shape[1] : shape.back()});
  *problem.add_outputs() = tensor(dtype, shape);
  if (dice.OneIn(2)) AddStatistics(problem, 2, {first ? shape[1] : shape.back()});
  return DefaultAndRandom(dice, kRegistry.Find(problem, device).value());
}

Candidates RandomNormBackward(int seed, const v1::Environment& device) {
  static const Registry kRegistry = BuiltinFamilies();
  Dice dice(seed);
  const bool centred = dice.OneIn(2);
  const v1::DType dtype = dice.Of({v1::DTYPE_F16, v1::DTYPE_BF16, v1::DTYPE_F32, v1::DTYPE_F64});
  const int64_t columns =
      RoundUp(1 + dice.Below(dice.Of({20, 300, 5000, 30'000})), dice.Of({1, 8, 8}));
  std::vector<int64_t> outer = {1 + dice.Below(std::min<int64_t>(400'000 / columns, 9000))};
  if (dice.OneIn(4)) outer.push_back(2);
  std::vector<int64_t> shape = outer;
  shape.push_back(columns);

  v1::Problem problem;
  problem.set_operation(centred ? "layernorm_backward" : "rmsnorm_backward");
  const auto add = [&](v1::DType type, const std::vector<int64_t>& sizes) {
    v1::Tensor& input = *problem.add_inputs() = MakeTensor(type, sizes);
    if (dice.OneIn(12)) input.set_alignment(ElementBytes(type) * dice.Of({1, 2, 4}));
  };
  for (int i = 0; i < 2; ++i) add(dtype, shape);
  for (int i = 0; i <= int{centred}; ++i) add(kernels::StatisticsType(dtype), outer);
  if (!dice.OneIn(4)) add(dtype, {columns});
  return DefaultAndRandom(dice, kRegistry.Find(problem, device).value());
}

void CheckConstantRows(Rig& rig, const std::string& dtype) {
  for (const double value : {0.1, 123.456, -12345.678, 1e-30, 1.234e15, 3e38, 1.7e308}) {
    if (value > (dtype == "f16" ? 6e4 : 3.3e38) && dtype != "f64") continue;
    for (const auto& [rows, columns] : {std::pair<size_t, size_t>(3, 7), {3, 300}, {1, 5001}}) {
      Specimen specimen(
          rig,
          Value(ParseProblem(fmt::format("layernorm rows={} cols={} dtype={} statistics=true", rows,
                                         columns, dtype))),
          {Elements(rows * columns, value)});
      for (const v1::Strategy& strategy : specimen.Strategies()) {
        INFO(specimen.instance().label() << " of " << value << " by " << StrategyText(strategy));
        const std::vector<Elements> found = specimen.OutputsOf(strategy);
        CHECK((found[0] == Elements(rows * columns)));
        CHECK(std::abs(found[2][0] * std::sqrt(1e-5) - 1) < 1e-6);
      }
    }
  }
}

}  // namespace hone::test
