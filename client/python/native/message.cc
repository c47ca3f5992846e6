#include "client/python/native/message.h"

#include <nanobind/stl/string.h>

#include "tuning/problem/names.h"
#include "tuning/problem/tensor.h"
#include "tuning/problem/text.h"

namespace hone::python {
namespace {

namespace nb = nanobind;
using google::protobuf::FieldDescriptor;
using google::protobuf::Message;

// A repeated field's item at `index`, or another field's value.
nb::object ItemOf(const Message& message, const FieldDescriptor* field, int index = 0) {
  const google::protobuf::Reflection& reader = *message.GetReflection();
#define HONE_GET(Type)                                                    \
  (field->is_repeated() ? reader.GetRepeated##Type(message, field, index) \
                        : reader.Get##Type(message, field))
  switch (field->cpp_type()) {
    case FieldDescriptor::CPPTYPE_BOOL: return nb::cast(HONE_GET(Bool));
    case FieldDescriptor::CPPTYPE_INT32: return nb::cast(HONE_GET(Int32));
    case FieldDescriptor::CPPTYPE_INT64: return nb::cast(HONE_GET(Int64));
    case FieldDescriptor::CPPTYPE_UINT32: return nb::cast(HONE_GET(UInt32));
    case FieldDescriptor::CPPTYPE_UINT64: return nb::cast(HONE_GET(UInt64));
    case FieldDescriptor::CPPTYPE_FLOAT: return nb::cast(HONE_GET(Float));
    case FieldDescriptor::CPPTYPE_DOUBLE: return nb::cast(HONE_GET(Double));
    case FieldDescriptor::CPPTYPE_ENUM: return nb::cast(HONE_GET(Enum)->name());
    case FieldDescriptor::CPPTYPE_MESSAGE: return DictOf(HONE_GET(Message));
    case FieldDescriptor::CPPTYPE_STRING: break;
  }
  const std::string text = HONE_GET(String);
#undef HONE_GET
  if (field->type() == FieldDescriptor::TYPE_BYTES) return nb::bytes(text.data(), text.size());
  return nb::cast(text);
}

nb::object FieldOf(const Message& message, const FieldDescriptor* field) {
  if (!field->is_repeated()) return ItemOf(message, field);
  nb::list items;
  for (int i = 0; i < message.GetReflection()->FieldSize(message, field); ++i)
    items.append(ItemOf(message, field, i));
  if (!field->is_map()) return items;
  const nb::dict entries;
  for (const nb::handle entry : items) entries[nb::object(entry["key"])] = entry["value"];
  return entries;
}

nb::tuple TupleOf(const google::protobuf::RepeatedField<int64_t>& sizes) {
  nb::list items;
  for (const int64_t size : sizes) items.append(size);
  return nb::tuple(items);
}

}  // namespace

nb::dict DictOf(const Message& message) {
  const google::protobuf::Descriptor& type = *message.GetDescriptor();
  nb::dict fields;
  for (int i = 0; i < type.field_count(); ++i) {
    const FieldDescriptor* const field = type.field(i);
    if (!field->has_presence() || message.GetReflection()->HasField(message, field))
      fields[field->name().c_str()] = FieldOf(message, field);
  }
  return fields;
}

nb::dict FieldsOf(const v1::Answer& answer) {
  nb::list tensors;
  for (const v1::Tensor* tensor : TensorsOf(answer.problem())) {
    tensors.append(nb::make_tuple(NameOf(tensor->dtype()), TupleOf(tensor->shape()),
                                  TupleOf(tensor->strides())));
  }
  const nb::dict fields;
  fields["problem"] = answer.label();
  fields["source"] = NameOf(answer.source());
  fields["strategy"] = StrategyText(answer.strategy());
  fields["time_us"] = answer.time_us();
  fields["default_time_us"] = answer.default_time_us();
  fields["saved"] = answer.saved();
  fields["device"] = answer.device();
  fields["workspace_bytes"] = answer.plan().workspace_bytes();
  fields["joules"] = answer.joules();
  fields["tensors"] = tensors;
  fields["predicted_by"] = answer.predicted_by();
  fields["estimated_us"] = answer.estimated_us();
  fields["key"] = answer.key();
  fields["revision"] = answer.revision();
  fields["measured_on"] = answer.measured_on();
  fields["proxy"] = answer.proxy();
  fields["incomplete"] = answer.incomplete();
  fields["provisional"] = answer.provisional();
  fields["constrained"] = answer.constrained();
  return fields;
}

}  // namespace hone::python
