#include "kernels/common/roles.h"

#include <absl/strings/str_split.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <span>

namespace hone::kernels {
namespace {

using RoleList = std::vector<std::string>;

RoleList Chained(RoleList roles, const RoleList& more) {
  roles.insert(roles.end(), more.begin(), more.end());
  return roles;
}

StatusOr<RoleList> NamedRoles(const v1::Problem& problem, const RoleList& known) {
  RoleList named;
  const auto given = problem.attributes().find("roles");
  if (given == problem.attributes().end()) return named;
  for (const auto word : absl::StrSplit(given->second, ',')) {
    const std::string_view name(word.data(), word.size());
    const auto role = std::ranges::find(known, name);
    if (role == known.end() && problem.attributes().contains("epilogue"))
      return BadInput("the epilogue does not use '{}'; the inputs are {}", name,
                      fmt::join(known, ", "));
    if (role == known.end())
      return BadInput("it has no input '{}'; its inputs are {}", name, fmt::join(known, ", "));
    if (std::ranges::count(named, name) > 0) return BadInput("{} is given twice", name);
    named.push_back(*role);
  }
  if (std::ssize(named) > problem.inputs_size())
    return BadInput("roles: it names {} inputs, and there are {}", named.size(),
                    problem.inputs_size());
  return named;
}

}  // namespace

StatusOr<Roles> Roles::Of(const v1::Problem& problem, const Signature& signature) {
  RoleList by_place = Chained(signature.required, signature.optional);
  const RoleList known = Chained(by_place, signature.by_name);
  for (const auto& [name, value] : problem.attributes()) {
    if (std::ranges::count(known, name) > 0)
      return BadInput(
          "{0} is an input, so it must be a tensor, even for one number; in a problem's text, put "
          "that last and add roles={0}",
          name);
  }
  HONE_ASSIGN_OR_RETURN(const RoleList named, NamedRoles(problem, known));
  std::erase_if(by_place, [&](std::string_view role) { return std::ranges::count(named, role); });
  const size_t unnamed = problem.inputs_size() - named.size();
  if (unnamed > by_place.size()) {
    const RoleList most = Chained(by_place, named);
    return BadInput("it takes at most {} inputs here, not {}: {}{}{}", most.size(),
                    problem.inputs_size(), fmt::join(most, ", "),
                    signature.by_name.empty() ? "" : "; these must be named: ",
                    fmt::join(signature.by_name, ", "));
  }
  by_place.resize(unnamed);

  Roles roles;
  roles.by_slot_ = Chained(std::move(by_place), named);
  for (int slot = 0; const std::string_view role : signature.required) {
    if (roles[role] == slot++) continue;
    return BadInput("{} is {}: the inputs begin with {}", role,
                    roles[role] ? "out of place" : "missing", fmt::join(signature.required, ", "));
  }
  return roles;
}

StatusOr<Roles> Roles::Settle(v1::Problem& problem, const Signature& signature) {
  HONE_ASSIGN_OR_RETURN(Roles roles, Of(problem, signature));
  if (problem.mutable_attributes()->erase("roles") == 0) return roles;
  if (const StatusOr<Roles> plain = Of(problem, signature);
      !plain.ok() || plain->by_slot_ != roles.by_slot_) {
    (*problem.mutable_attributes())["roles"] = fmt::to_string(
        fmt::join(std::span(roles.by_slot_).subspan(signature.required.size()), ","));
  }
  return roles;
}

std::optional<int> Roles::operator[](std::string_view role) const {
  const auto found = std::ranges::find(by_slot_, role);
  if (found == by_slot_.end()) return std::nullopt;
  return static_cast<int>(found - by_slot_.begin());
}

}  // namespace hone::kernels
