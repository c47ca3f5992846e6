// The enumerations of the API as people write them: DTYPE_BF16 is "bf16".
#pragma once

#include <google/protobuf/generated_enum_reflection.h>

#include <string>
#include <string_view>
#include <vector>

#include "base/status.h"

namespace hone {

std::vector<std::string> NamesOf(const google::protobuf::EnumDescriptor& type);  // By value.
StatusOr<int> ParseName(const google::protobuf::EnumDescriptor& type, std::string_view name);

template <typename Enum>
std::string NameOf(Enum value) {
  // Each key needs ten names, and reflection is slow.
  static const auto* const kNames =
      new std::vector(NamesOf(*google::protobuf::GetEnumDescriptor<Enum>()));
  const auto index = static_cast<size_t>(value);
  return index < kNames->size() ? (*kNames)[index] : std::to_string(static_cast<int>(value));
}

// The error lists the names that there are.
template <typename Enum>
StatusOr<Enum> ParseName(std::string_view name) {
  HONE_ASSIGN_OR_RETURN(const int value,
                        ParseName(*google::protobuf::GetEnumDescriptor<Enum>(), name));
  return static_cast<Enum>(value);
}

}  // namespace hone
