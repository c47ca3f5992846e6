// The command that counts and checks a kernel's configurations.

#include <algorithm>

#include "client/cli/output.h"
#include "client/cli/queries.h"

namespace hone::cli {
namespace {

constexpr int64_t kCountingSteps = 5'000'000'000;  // About a minute.

void PrintParameters(const v1::Kernel& kernel, const Configurations& configurations) {
  constexpr size_t kShown = 12;
  Table table = {{"parameter", "values"}};
  for (int i = 0; i < kernel.parameters_size(); ++i) {
    const auto& values = configurations.axes()[i].values;
    std::string text;
    for (size_t shown = 0; shown < std::min(values.size(), kShown); ++shown)
      text += values[shown].Spelling() + " ";
    if (values.size() > kShown)
      text += fmt::format("... {} ({} in all)", values.back().Spelling(), values.size());
    table.push_back({kernel.parameters(i).name(), text});
  }
  if (table.size() > 1) PrintTable(table, "  ");
}

}  // namespace

Status CountSpace(const Invocation& invocation, const Connection&) {
  const std::string& path = invocation.words.front();
  if (!IsDefinitionFile(path)) return BadInput("{} is neither a .toml nor a T1 .json file", path);
  HONE_ASSIGN_OR_RETURN(const v1::Problem problem, ProblemOf(invocation.words));
  HONE_ASSIGN_OR_RETURN(const DefinitionFile file, ReadDefinitionFile(path));
  HONE_ASSIGN_OR_RETURN(const Blueprint blueprint, Blueprint::Parse(file.definition, file.origins));
  for (const auto& [name, value] : problem.attributes()) {
    if (std::ranges::count(blueprint.sizes, name) == 0)
      return BadInput("{} has no size {}", path, name);
  }
  int64_t valid = 0;
  double combinations = 0;
  for (const KernelBlueprint& kernel : blueprint.kernels) {
    HONE_ASSIGN_OR_RETURN(const Configurations configurations,
                          ConfigurationsOf(blueprint, kernel, problem));
    HONE_ASSIGN_OR_RETURN(const int64_t count, configurations.Count(kCountingSteps));
    valid += std::min(count, INT64_MAX - valid);
    combinations += configurations.combinations();
    if (invocation.json) continue;
    fmt::print("{}{}: {} valid of {:.0f} combinations\n", path,
               blueprint.kernels.size() > 1 ? ", " + kernel.kernel->name() : "", count,
               configurations.combinations());
    PrintParameters(*kernel.kernel, configurations);
  }
  if (invocation.json) {
    PrintJson({{"file", path},
               {"valid", valid},
               {"combinations", combinations < 0x1p53 ? Json(static_cast<int64_t>(combinations))
                                                      : Json(combinations)},
               {"tunable", file.untunable.ok() && valid > 0}});
  }
  if (!file.untunable.ok())
    fmt::print(stderr, "hone: it cannot be tuned as it is: {}\n", MessageOf(file.untunable));
  return OkStatus();
}

}  // namespace hone::cli
