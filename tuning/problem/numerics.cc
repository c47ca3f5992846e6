#include "tuning/problem/numerics.h"

#include <absl/strings/numbers.h>
#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cmath>

#include "tuning/problem/names.h"

namespace hone {
namespace {

using SetFlag = void (v1::Numerics::*)(bool);

constexpr auto kFlags = std::to_array<std::pair<std::string_view, SetFlag>>({
    {"deterministic", &v1::Numerics::set_deterministic},
    {"tf32", &v1::Numerics::set_tf32},
    {"mixed_precision", &v1::Numerics::set_mixed_precision},
    {"tensor_cores", &v1::Numerics::set_tensor_cores},
});

const auto* FlagNamed(std::string_view name) {
  return std::ranges::find(kFlags, name, [](const auto& flag) { return flag.first; });
}

Status SetNumerics(v1::Numerics& numerics, const std::string& name, const std::string& value) {
  if (name == "precision") {
    HONE_ASSIGN_OR_RETURN(const auto precision, ParseName<v1::Precision>(value));
    numerics.set_precision(precision);
  } else if (name == "max_error") {
    double bound = 0;
    if (!absl::SimpleAtod(value, &bound) || !std::isfinite(bound) || bound <= 0)
      return BadInput("'{}' is not a number above zero", value);
    numerics.set_max_error(bound);
  } else {
    if (value != "true" && value != "false")
      return BadInput("'{}' is neither true nor false", value);
    (numerics.*FlagNamed(name)->second)(value == "true");
  }
  return OkStatus();
}

}  // namespace

bool IsNumericsName(std::string_view name) {
  return name == "precision" || name == "max_error" || FlagNamed(name) != kFlags.end();
}

std::vector<std::pair<const char*, std::string>> NumericsPairs(const v1::Numerics& numerics) {
  std::vector<std::pair<const char*, std::string>> pairs;
  if (numerics.deterministic()) pairs.emplace_back("deterministic", "true");
  if (numerics.tf32()) pairs.emplace_back("tf32", "true");
  if (numerics.precision() != v1::PRECISION_UNSPECIFIED)
    pairs.emplace_back("precision", NameOf(numerics.precision()));
  if (numerics.has_mixed_precision())
    pairs.emplace_back("mixed_precision", fmt::to_string(numerics.mixed_precision()));
  if (numerics.has_tensor_cores())
    pairs.emplace_back("tensor_cores", fmt::to_string(numerics.tensor_cores()));
  if (numerics.max_error() != 0)
    pairs.emplace_back("max_error", fmt::to_string(numerics.max_error()));
  return pairs;
}

std::string NumericsText(const v1::Numerics& numerics) {
  std::string text;
  for (const auto& [name, value] : NumericsPairs(numerics))
    text += fmt::format(" {}={}", name, value);
  return text;
}

Status TakeNumerics(v1::Problem& problem) {
  auto& attributes = *problem.mutable_attributes();
  for (auto attribute = attributes.begin(); attribute != attributes.end();) {
    const auto& [name, value] = *attribute;
    if (!IsNumericsName(name)) {
      ++attribute;
      continue;
    }
    HONE_RETURN_IF_ERROR(Within(name, SetNumerics(*problem.mutable_numerics(), name, value)));
    attribute = attributes.erase(attribute);
  }
  return OkStatus();
}

Status SettleNumerics(v1::Numerics& numerics, bool can_reduce, bool has_tensor_cores) {
  if (!v1::Precision_IsValid(numerics.precision())) return BadInput("the precision is unknown");
  if (!std::isfinite(numerics.max_error()) || numerics.max_error() < 0)
    return BadInput("max_error is not a number above zero");
  const bool exact = numerics.has_mixed_precision() && !numerics.mixed_precision();
  if (exact || !can_reduce || numerics.precision() == v1::PRECISION_FP32 ||
      numerics.precision() == v1::PRECISION_ADAPTIVE)
    numerics.clear_precision();
  if (numerics.tensor_cores() || !has_tensor_cores) numerics.clear_tensor_cores();
  if (exact || numerics.has_tensor_cores()) numerics.clear_tf32();
  numerics.clear_mixed_precision();
  numerics.clear_max_error();
  return OkStatus();
}

}  // namespace hone
