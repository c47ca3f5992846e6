// The enumerations of the API as people write them: DTYPE_BF16 is "bf16".
#pragma once

#include <google/protobuf/generated_enum_reflection.h>

#include <string>
#include <string_view>

#include "base/status.h"

namespace hone {

std::string NameOf(const google::protobuf::EnumDescriptor& type, int value);
StatusOr<int> ParseName(const google::protobuf::EnumDescriptor& type, std::string_view name);

template <typename Enum>
std::string NameOf(Enum value) {
  return NameOf(*google::protobuf::GetEnumDescriptor<Enum>(), value);
}

// The error lists the names that there are.
template <typename Enum>
StatusOr<Enum> ParseName(std::string_view name) {
  HONE_ASSIGN_OR_RETURN(const int value,
                        ParseName(*google::protobuf::GetEnumDescriptor<Enum>(), name));
  return static_cast<Enum>(value);
}

}  // namespace hone
