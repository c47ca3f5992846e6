#include "tuning/problem/names.h"

#include <absl/strings/ascii.h>
#include <fmt/format.h>
#include <google/protobuf/descriptor.h>

#include <algorithm>

namespace hone {

std::vector<std::string> NamesOf(const google::protobuf::EnumDescriptor& type) {
  const size_t prefix = type.value(0)->name().rfind("UNSPECIFIED");
  std::vector<std::string> names(type.value(type.value_count() - 1)->number() + 1);
  for (int i = 0; i < type.value_count(); ++i)
    names.at(type.value(i)->number()) = absl::AsciiStrToLower(type.value(i)->name().substr(prefix));
  return names;
}

StatusOr<int> ParseName(const google::protobuf::EnumDescriptor& type, std::string_view name) {
  std::vector<std::string> names = NamesOf(type);
  std::string spelled = absl::AsciiStrToLower(std::string(name));
  std::ranges::replace(spelled, '-', '_');
  const auto found = std::find(names.begin() + 1, names.end(), spelled);
  if (found != names.end() && !name.empty()) return static_cast<int>(found - names.begin());
  names.erase(names.begin());
  return BadInput("'{}' is not one of {}", name, fmt::join(names, ", "));
}

}  // namespace hone
