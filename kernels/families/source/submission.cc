#include "kernels/families/source/submission.h"

#include <absl/strings/ascii.h>

#include <algorithm>
#include <array>

#include "base/hash.h"
#include "tuning/problem/message_hash.h"

namespace hone::kernels::source {
namespace {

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

FamilyCode CodeOf(const v1::Definition& definition, std::string_view cpu_version,
                  std::string_view gpu_version) {
  const std::string hash = HashOf(definition);
  FamilyCode code{.operation = definition.operation(),
                  .checksum = Hash(fmt::format("{} {}", hash, cpu_version)),
                  .gpu_checksum = Hash(fmt::format("{} {}", hash, gpu_version)),
                  .sources = {},
                  .host_functions = {}};
  FamilyCode::Submission& submission = code.submission.emplace();
  submission.definition_hash = hash;
  submission.files_checksum = fmt::format("{} {}", cpu_version, gpu_version);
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

}  // namespace hone::kernels::source
