#pragma once

#include <google/protobuf/message.h>

#include <string>

namespace hone {

// Equal for equal messages, whichever Protobuf wrote them. They must have no maps.
std::string HashOf(const google::protobuf::Message& message);

}  // namespace hone
