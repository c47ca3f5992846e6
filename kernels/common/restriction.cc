#include "kernels/common/restriction.h"

#include <absl/strings/str_split.h>
#include <fmt/format.h>

#include <algorithm>

#include "tuning/measure/trial.h"

namespace hone::kernels {

Status Restriction::Check(const v1::Problem& problem, std::span<const std::string_view> names) {
  const Restriction only(problem);
  if (problem.attributes().contains("only") && std::ranges::count(names, only.name_) == 0)
    return BadInput("only: '{}' is not one of {}", only.name_, fmt::join(names, ", "));
  for (const auto& [parameter, value] : only.values_) {
    if (parameter.empty() || value.empty())
      return BadInput("only: '{}={}' is not parameter=value", parameter, value);
  }
  return OkStatus();
}

Restriction::Restriction(const v1::Problem& problem, Breadth breadth) : breadth_(breadth) {
  if (!problem.attributes().contains("only")) return;
  const std::vector<std::string> parts = absl::StrSplit(problem.attributes().at("only"), ',');
  name_ = parts.front();
  for (size_t i = 1; i < parts.size(); ++i)
    values_.push_back(absl::StrSplit(parts[i], absl::MaxSplits('=', 1)));
}

bool Restriction::Admits(const v1::Strategy& strategy) const {
  return Admits(strategy.name()) && std::ranges::all_of(values_, [&](const auto& wanted) {
           const auto& [parameter, value] = wanted;
           const auto word = strategy.words().find(parameter);
           return value == (word != strategy.words().end()
                                ? word->second
                                : std::to_string(ParameterOf(strategy, parameter)));
         });
}

}  // namespace hone::kernels
