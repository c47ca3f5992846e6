#include "tuning/text.h"

#include "base/hash.h"
#include "tuning/names.h"
#include "tuning/tensor.h"

namespace hone {

std::string StrategyText(const v1::Strategy& strategy) {
  return strategy.name() + PairsText(strategy.parameters());
}

std::string ProblemText(const v1::Problem& problem) {
  std::string text = problem.operation() + PairsText(problem.attributes());
  for (const v1::Tensor& tensor : problem.inputs()) text += " " + TensorText(tensor);
  text += " ->";
  for (const v1::Tensor& tensor : problem.outputs()) text += " " + TensorText(tensor);
  if (problem.numerics().deterministic()) text += " deterministic=true";
  return text;
}

v1::Key MakeKey(const v1::Problem& problem, const v1::Environment& environment,
                const std::string& candidates) {
  v1::Key key;
  *key.mutable_problem() = problem;
  *key.mutable_environment() = environment;
  key.set_objective("time");
  key.set_timing_mode("cold");
  key.set_candidates(candidates);
  key.set_measured_by("daemon");
  key.set_id(
      Hash(fmt::format("{}\n{} {} processors={} capability={}{}\n{} {} {} {}", ProblemText(problem),
                       NameOf(environment.kind()), environment.model(), environment.processors(),
                       environment.compute_capability(), PairsText(environment.versions()),
                       key.objective(), key.timing_mode(), key.candidates(), key.measured_by())));
  return key;
}

}  // namespace hone
