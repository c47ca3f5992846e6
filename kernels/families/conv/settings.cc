#include "kernels/families/conv/settings.h"

#include <absl/strings/str_split.h>
#include <fmt/format.h>

#include <algorithm>
#include <array>

#include "base/numbers.h"
#include "kernels/families/matmul/restriction.h"
#include "tuning/tensor.h"

namespace hone::conv {
namespace {

constexpr auto kPasses = std::to_array<std::string_view>({"forward", "dgrad", "wgrad"});
constexpr auto kKinds = std::to_array<std::string_view>(
    {"hopper", "patch", "portable", "gemv", "cudnn", "simple", "sequential", "simd", "parallel"});

StatusOr<size_t> IndexOf(const std::string& word, std::span<const std::string_view> words) {
  const auto found = std::ranges::find(words, word);
  if (found == words.end()) return BadInput("'{}' is not one of {}", word, fmt::join(words, ", "));
  return found - words.begin();
}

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

Status SetAttribute(Settings& s, const std::string& name, const std::string& value) {
  const std::map<std::string, std::pair<Sizes*, int>> lists = {{"stride", {&s.stride, 1}},
                                                               {"pad", {&s.pad, 0}},
                                                               {"dilation", {&s.dilation, 1}},
                                                               {"size", {&s.size, 0}},
                                                               {"filter", {&s.filter, 1}}};
  const std::map<std::string, std::optional<int64_t>*> counts = {
      {"n", &s.n}, {"c", &s.c}, {"k", &s.k}};
  size_t index = 0;
  if (const auto list = lists.find(name); list != lists.end()) {
    HONE_ASSIGN_OR_RETURN(*list->second.first, ParseSizes(value, list->second.second));
  } else if (const auto count = counts.find(name); count != counts.end()) {
    HONE_ASSIGN_OR_RETURN(*count->second, ParseCount(value));
  } else if (name == "groups") {
    HONE_ASSIGN_OR_RETURN(s.groups, ParseCount(value));
    if (s.groups < 1 || s.groups > INT32_MAX)
      return BadInput("{} is not from 1 to 2^31 - 1", s.groups);
  } else if (name == "dtype") {
    HONE_ASSIGN_OR_RETURN(s.dtype, ParseDType(value));
  } else if (name == "pass") {
    HONE_ASSIGN_OR_RETURN(index, IndexOf(value, kPasses));
    s.pass = static_cast<Pass>(index);
  } else if (name == "channels") {
    HONE_ASSIGN_OR_RETURN(index,
                          IndexOf(value, std::to_array<std::string_view>({"last", "first"})));
    s.channels_first = index == 1;
  } else if (name == "bias") {
    HONE_ASSIGN_OR_RETURN(index,
                          IndexOf(value, std::to_array<std::string_view>({"false", "true"})));
    s.bias = index == 1;
  } else if (name == "only") {
    return matmul::Restriction::Check(value, kKinds);
  } else if (name != "activation") {
    return BadInput(
        "unknown attribute; the attributes are n, c, size, k, filter, dtype, bias, stride, pad, "
        "dilation, groups, activation, channels, pass and only");
  }
  return OkStatus();
}

}  // namespace

StatusOr<Settings> SettingsOf(const v1::Problem& problem) {
  Settings settings;
  for (const auto& [name, value] : problem.attributes())
    HONE_RETURN_IF_ERROR(Within(name, SetAttribute(settings, name, value)));
  return settings;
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

}  // namespace hone::conv
