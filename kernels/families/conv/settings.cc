#include "kernels/families/conv/settings.h"

#include <absl/strings/str_split.h>
#include <fmt/format.h>

#include <algorithm>
#include <array>

#include "base/numbers.h"
#include "kernels/common/attributes.h"
#include "kernels/common/restriction.h"

namespace hone::kernels::conv {
namespace {

constexpr auto kPasses = std::to_array<std::string_view>({"forward", "dgrad", "wgrad"});
constexpr auto kOrders = std::to_array<std::string_view>({"last", "first"});
constexpr auto kConvAttributes = std::to_array<std::string_view>(
    {"n", "c", "size", "k", "filter", "dtype", "bias", "stride", "pad", "dilation", "groups",
     "activation", "epilogue", "channels", "pass", "only"});
constexpr auto kKinds = std::to_array<std::string_view>(
    {"hopper", "patch", "portable", "gemv", "cudnn", "simple", "sequential", "simd", "parallel"});

StatusOr<Sizes> ParseSizes(const std::string& text, int64_t least) {
  Sizes sizes;
  for (const std::string& word :
       std::vector<std::string>(absl::StrSplit(text, absl::ByAnyChar("x,")))) {
    HONE_ASSIGN_OR_RETURN(sizes.emplace_back(), ParseCount(word));
    if (sizes.back() < least || sizes.back() > INT32_MAX)
      return BadInput("{} is not from {} to 2^31 - 1", sizes.back(), least);
  }
  if (sizes.size() > kAxes)
    return BadInput("there are at most {} axes, not {}", kAxes, sizes.size());
  return sizes;
}

}  // namespace

StatusOr<Settings> SettingsOf(const v1::Problem& problem) {
  HONE_RETURN_IF_ERROR(CheckAttributeNames(problem, kConvAttributes));
  HONE_RETURN_IF_ERROR(Restriction::Check(problem, kKinds));
  const auto has = [&](const char* name) { return problem.attributes().contains(name); };
  Settings s;
  for (const auto& [name, list, least] : {std::tuple("stride", &s.stride, 1),
                                          {"pad", &s.pad, 0},
                                          {"dilation", &s.dilation, 1},
                                          {"size", &s.size, 0},
                                          {"filter", &s.filter, 1}}) {
    const StatusOr<Sizes> sizes =
        has(name) ? ParseSizes(problem.attributes().at(name), least) : *list;
    if (!sizes.ok()) return Within(name, sizes.status());
    *list = *sizes;
  }
  std::optional<int64_t> groups;
  for (const auto& [name, count] :
       {std::pair("n", &s.n), {"c", &s.c}, {"k", &s.k}, {"groups", &groups}}) {
    if (!has(name)) continue;
    HONE_ASSIGN_OR_RETURN(*count, CountOf(problem, name));
  }
  s.groups = groups.value_or(1);
  if (s.groups < 1 || s.groups > INT32_MAX)
    return BadInput("groups: {} is not from 1 to 2^31 - 1", s.groups);
  HONE_ASSIGN_OR_RETURN(const int pass, WordOf(problem, "pass", kPasses));
  HONE_ASSIGN_OR_RETURN(const int order, WordOf(problem, "channels", kOrders));
  HONE_ASSIGN_OR_RETURN(const v1::DType dtype, DTypeOf(problem));
  HONE_ASSIGN_OR_RETURN(const bool bias, FlagOf(problem, "bias"));
  s.pass = static_cast<Pass>(pass);
  s.channels_first = order == 1;
  if (has("dtype")) s.dtype = dtype;
  if (has("bias")) s.bias = bias;
  return s;
}

void Respell(const Settings& s, v1::Problem& problem) {
  auto& attributes = *problem.mutable_attributes();
  for (const char* name : {"n", "c", "k", "size", "filter", "dtype", "bias"})
    attributes.erase(name);
  const auto alike = [](const Sizes& sizes) {
    return SizesText(std::ranges::count(sizes, sizes[0]) == std::ssize(sizes) ? Sizes{sizes[0]}
                                                                              : sizes);
  };
  attributes["stride"] = alike(s.stride);
  attributes["pad"] = alike(s.pad);
  attributes["dilation"] = alike(s.dilation);
  attributes["groups"] = std::to_string(s.groups);
  for (const auto& [name, usual] : {std::pair("stride", "1"),
                                    {"pad", "0"},
                                    {"dilation", "1"},
                                    {"groups", "1"},
                                    {"pass", "forward"},
                                    {"channels", "last"},
                                    {"activation", "none"}}) {
    if (attributes.contains(name) && attributes[name] == usual) attributes.erase(name);
  }
}

std::string SizesText(const Sizes& sizes) { return fmt::format("{}", fmt::join(sizes, "x")); }

}  // namespace hone::kernels::conv
