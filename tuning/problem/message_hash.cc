#include "tuning/problem/message_hash.h"

#include <fmt/core.h>
#include <google/protobuf/text_format.h>

#include "base/hash.h"

namespace hone {

using google::protobuf::FieldDescriptor;

// Protobuf's bytes and text are not canonical, so this walks the fields in the order of their
// numbers.
std::string HashOf(const google::protobuf::Message& message) {
  const auto& reflection = *message.GetReflection();
  std::vector<const FieldDescriptor*> fields;
  reflection.ListFields(message, &fields);
  std::string text;
  for (const FieldDescriptor* field : fields) {
    const bool repeated = field->is_repeated();
    for (int i = 0; i < (repeated ? reflection.FieldSize(message, field) : 1); ++i) {
      std::string value;
      if (field->cpp_type() == FieldDescriptor::CPPTYPE_MESSAGE) {
        value = HashOf(repeated ? reflection.GetRepeatedMessage(message, field, i)
                                : reflection.GetMessage(message, field));
      } else if (field->cpp_type() == FieldDescriptor::CPPTYPE_STRING) {
        value = Hash(repeated ? reflection.GetRepeatedStringReference(message, field, i, &value)
                              : reflection.GetStringReference(message, field, &value));
      } else {
        google::protobuf::TextFormat::PrintFieldValueToString(message, field, repeated ? i : -1,
                                                              &value);
      }
      text += fmt::format("{}={}\n", field->number(), value);
    }
  }
  return Hash(text);
}

}  // namespace hone
