#include "tuning/numerics.h"

namespace hone {

std::string NumericsText(const v1::Numerics& numerics) {
  return std::string(numerics.deterministic() ? " deterministic=true" : "") +
         (numerics.tf32() ? " tf32=true" : "");
}

Status TakeNumerics(v1::Problem& problem) {
  auto& attributes = *problem.mutable_attributes();
  for (const auto& [name, set] : {std::pair("deterministic", &v1::Numerics::set_deterministic),
                                  {"tf32", &v1::Numerics::set_tf32}}) {
    const auto found = attributes.find(name);
    if (found == attributes.end()) continue;
    if (found->second != "true" && found->second != "false")
      return BadInput("{}: '{}' is neither true nor false", name, found->second);
    (problem.mutable_numerics()->*set)(found->second == "true");
    attributes.erase(found);
  }
  return OkStatus();
}

}  // namespace hone
