// The command that writes a problem's trials for another tuner.

#include "base/files.h"
#include "client/cli/output.h"
#include "client/cli/queries.h"
#include "client/formats/results.h"

namespace hone::cli {
namespace {

StatusOr<ResultsHeading> HeadingOf(const Asked& asked, const v1::Verdict& verdict) {
  ResultsHeading heading{
      asked.query.problem().operation(), {verdict.sizes().begin(), verdict.sizes().end()}, {}};
  if (!asked.file) return heading;
  const v1::Definition& definition = *asked.file->definition;
  heading.problem_size = asked.file->problem_size;
  for (const v1::Size& size : definition.sizes())
    heading.problem_size.push_back(
        ParseCount(verdict.key().problem().attributes().at(size.name())).value_or(0));
  HONE_ASSIGN_OR_RETURN(const Blueprint blueprint, Blueprint::Parse(asked.file->definition));
  for (const KernelBlueprint& kernel : blueprint.kernels) {
    HONE_ASSIGN_OR_RETURN(const Configurations configurations,
                          ConfigurationsOf(blueprint, kernel, verdict.key().problem()));
    for (int i = 0; i < kernel.kernel->parameters_size(); ++i) {
      for (const Expression::Value& value : configurations.axes()[i].values)
        heading.values[kernel.kernel->parameters(i).name()].emplace(value.Spelling(), value);
    }
  }
  if (definition.kernels_size() > 1) return heading;
  heading.kernel_name = definition.kernels(0).function();
  for (const v1::Parameter& parameter : definition.kernels(0).parameters())
    heading.parameters.push_back(parameter.name());
  return heading;
}

}  // namespace

Status ExportTrials(const Invocation& invocation, const Connection& daemon) {
  if (invocation.words.empty()) return BadInput("--format {} needs a problem", invocation.format);
  if (!invocation.keys.empty() || !invocation.operation.empty())
    return BadInput("--key and --operation are for bundles");
  HONE_ASSIGN_OR_RETURN(v1::Problem problem, ProblemOf(invocation.words));
  HONE_ASSIGN_OR_RETURN(const Asked asked, Ask(invocation, daemon, std::move(problem)));
  HONE_ASSIGN_OR_RETURN(const v1::ExplainResponse explained, daemon.Explain(asked.query));
  HONE_RETURN_IF_ERROR(RequireVerdict(explained));
  HONE_ASSIGN_OR_RETURN(const ResultsHeading heading, HeadingOf(asked, explained.verdict()));
  const std::string text = ResultsText(explained, heading, invocation.format == "t4");
  if (invocation.outputs.empty()) {
    fmt::print("{}\n", text);
    return OkStatus();
  }
  const std::string& path = invocation.outputs.front();
  HONE_RETURN_IF_ERROR(CheckNotStore(path, daemon));
  HONE_RETURN_IF_ERROR(WriteFile(path, {text}));
  if (invocation.json) {
    PrintJson(
        {{"problem", explained.label()}, {"file", path}, {"trials", explained.trials_size()}});
  } else {
    fmt::print("{}: {} trials of {}\n", path, explained.trials_size(), explained.label());
  }
  return OkStatus();
}

}  // namespace hone::cli
