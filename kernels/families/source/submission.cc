#include "kernels/families/source/submission.h"

#include <absl/strings/ascii.h>
#include <google/protobuf/text_format.h>

#include <algorithm>
#include <array>

#include "base/hash.h"

namespace hone::source {
namespace {

using google::protobuf::FieldDescriptor;
using google::protobuf::Message;

// Protobuf's bytes and text are not canonical, so this walks the fields in the order of their
// numbers.
std::string HashOf(const Message& message) {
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

// Whether an option only shapes device code. Others can make a compiler run or load a program.
bool IsTame(std::string_view option) {
  static constexpr auto kTame =
      std::to_array<std::string_view>({"std",
                                       "use_fast_math",
                                       "ftz",
                                       "fmad",
                                       "prec-div",
                                       "prec-sqrt",
                                       "maxrregcount",
                                       "lineinfo",
                                       "generate-line-info",
                                       "G",
                                       "device-debug",
                                       "dopt",
                                       "restrict",
                                       "extra-device-vectorization",
                                       "default-device",
                                       "device-as-default-execution-space",
                                       "device-int128",
                                       "expt-relaxed-constexpr",
                                       "extended-lambda",
                                       "expt-extended-lambda",
                                       "w",
                                       "disable-warnings",
                                       "diag-suppress",
                                       "arch",
                                       "gpu-architecture",
                                       "O0",
                                       "O1",
                                       "O2",
                                       "O3",
                                       "v",
                                       "dlcm",
                                       "dscm"});
  // nvcc hands its options to a shell.
  const bool plain = std::ranges::all_of(option, [](char c) {
    return absl::ascii_isalnum(c) || std::string_view("_-+=./{}").find(c) != std::string_view::npos;
  });
  if (!plain || !option.starts_with('-')) return false;
  option.remove_prefix(option.starts_with("--") ? 2 : 1);
  const std::string_view name = option.substr(0, option.find('='));
  if (name == "Xptxas" || name == "ptxas-options")
    return IsTame(option.substr(std::min(name.size() + 1, option.size())));
  return option.find_first_of("DUI") == 0 || std::ranges::count(kTame, name) > 0;
}

void Note(const v1::Kernel& kernel, FamilyCode::Submission& submission) {
  submission.compilers.insert(CompilerOf(kernel));
  const auto wild = std::ranges::find_if_not(kernel.options(), IsTame);
  if (wild != kernel.options().end()) submission.host_code = fmt::format("the option '{}'", *wild);
  if (IsForHost(CompilerOf(kernel))) submission.host_code = kernel.file();
}

}  // namespace

FamilyCode CodeOf(const v1::Definition& definition, std::string_view version) {
  FamilyCode code{.operation = definition.operation(),
                  .checksum = Hash(fmt::format("{} {}", HashOf(definition), version)),
                  .sources = {},
                  .host_functions = {}};
  FamilyCode::Submission& submission = code.submission.emplace();
  submission.files_checksum = version;
  for (const v1::File& file : definition.files()) {
    code.sources[file.name()] = file.content();
    submission.files_checksum = Hash(submission.files_checksum + HashOf(file));
  }
  for (const v1::Kernel& kernel : definition.kernels()) {
    submission.devices.insert(DeviceOf(kernel));
    Note(kernel, submission);
  }
  if (definition.has_reference()) Note(definition.reference(), submission);
  return code;
}

}  // namespace hone::source
