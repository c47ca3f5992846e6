#include "tuning/names.h"

#include <absl/strings/ascii.h>
#include <fmt/format.h>
#include <google/protobuf/descriptor.h>

#include <vector>

namespace hone {

std::string NameOf(const google::protobuf::EnumDescriptor& type, int value) {
  const auto* known = type.FindValueByNumber(value);
  if (known == nullptr) return std::to_string(value);
  const size_t prefix = type.value(0)->name().rfind("UNSPECIFIED");
  return absl::AsciiStrToLower(known->name().substr(prefix));
}

StatusOr<int> ParseName(const google::protobuf::EnumDescriptor& type, std::string_view name) {
  std::vector<std::string> names;
  for (int i = 1; i < type.value_count(); ++i) {
    names.push_back(NameOf(type, type.value(i)->number()));
    if (names.back() == name) return type.value(i)->number();
  }
  return BadInput("'{}' is not one of {}", name, fmt::join(names, ", "));
}

}  // namespace hone
