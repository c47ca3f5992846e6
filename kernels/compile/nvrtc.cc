#include "kernels/compile/nvrtc.h"

#include <absl/cleanup/cleanup.h>
#include <absl/strings/str_split.h>
#include <nvrtc.h>

#include <vector>

#include "base/shared_library.h"

// clang-format off
#define HONE_NVRTC_FUNCTIONS(X)                                                                    \
  X(nvrtcCompileProgram) X(nvrtcCreateProgram) X(nvrtcDestroyProgram) X(nvrtcGetCUBIN)             \
  X(nvrtcGetCUBINSize) X(nvrtcGetErrorString) X(nvrtcGetProgramLog) X(nvrtcGetProgramLogSize)      \
  X(nvrtcVersion) X(nvrtcAddNameExpression) X(nvrtcGetLoweredName)
// clang-format on

namespace hone {
namespace {

struct Library {
  HONE_NVRTC_FUNCTIONS(HONE_DECLARE_FUNCTION)
};

StatusOr<Library> Load() {
  HONE_ASSIGN_OR_RETURN(const SharedLibrary library,
                        SharedLibrary::Open({"libnvrtc.so.13", "libnvrtc.so.12"}));
  Library table;
  HONE_NVRTC_FUNCTIONS(HONE_BIND_FUNCTION)
  // NVRTC asks for this by its name alone, which finds a wheel's copy only if that is loaded.
  int major = 0;
  int minor = 0;
  table.nvrtcVersion(&major, &minor);
  SharedLibrary::Open({fmt::format("libnvrtc-builtins.so.{}.{}", major, minor).c_str()})
      .IgnoreError();
  return table;
}

const StatusOr<Library>& Nvrtc() {
  static const auto* const kLibrary = new StatusOr<Library>(Load());
  return *kLibrary;
}

std::vector<std::string> OptionsFor(const v1::Module& module, int compute_capability) {
  std::vector<std::string> options = {ArchitectureOption(compute_capability), "--std=c++20",
                                      "--device-as-default-execution-space",
                                      "--ptxas-options=--warn-on-spills"};
  for (const auto& [name, value] : module.constants()) {
    options.push_back(fmt::format("-D{}={}", name, value));
  }
  return options;
}

std::string LogOf(nvrtcProgram program) {
  size_t size = 0;
  Nvrtc()->nvrtcGetProgramLogSize(program, &size);
  std::string log(size, '\0');
  Nvrtc()->nvrtcGetProgramLog(program, log.data());
  log.erase(log.find_last_not_of(std::string_view("\0\n", 2)) + 1);
  return log;
}

}  // namespace

StatusOr<std::string> NvrtcVersion() {
  HONE_RETURN_IF_ERROR(Nvrtc().status());
  int major = 0;
  int minor = 0;
  Nvrtc()->nvrtcVersion(&major, &minor);
  return fmt::format("{}.{}", major, minor);
}

void WakeNvrtc() {
  v1::Module empty;
  empty.set_source("empty.cu");
  Compile(empty, {{empty.source(), "__global__ void f() {}"}}, 80, "").IgnoreError();
}

StatusOr<Compiled> RunNvrtc(const NvrtcProgram& source) {
  HONE_RETURN_IF_ERROR(Nvrtc().status());
  std::vector<const char*> names;
  std::vector<const char*> texts;
  for (const auto& [name, text] : source.headers) {
    names.push_back(name.c_str());
    texts.push_back(text.c_str());
  }
  nvrtcProgram program = nullptr;
  nvrtcResult result =
      Nvrtc()->nvrtcCreateProgram(&program, source.text.c_str(), "hone-module.cu",
                                  static_cast<int>(names.size()), texts.data(), names.data());
  if (result != NVRTC_SUCCESS) return absl::UnknownError(Nvrtc()->nvrtcGetErrorString(result));
  const absl::Cleanup destroy = [&] { Nvrtc()->nvrtcDestroyProgram(&program); };

  for (const std::string& name : source.names)
    Nvrtc()->nvrtcAddNameExpression(program, ("&" + name).c_str());
  std::vector<const char*> words;
  words.reserve(source.options.size());
  for (const std::string& option : source.options) words.push_back(option.c_str());
  result = Nvrtc()->nvrtcCompileProgram(program, static_cast<int>(words.size()), words.data());
  Compiled compiled{.image = {}, .log = LogOf(program)};
  if (result != NVRTC_SUCCESS)
    return absl::UnknownError(compiled.log.empty() ? Nvrtc()->nvrtcGetErrorString(result)
                                                   : compiled.log);

  for (const std::string& name : source.names) {
    if (const char* symbol = nullptr;
        Nvrtc()->nvrtcGetLoweredName(program, ("&" + name).c_str(), &symbol) == NVRTC_SUCCESS)
      compiled.symbols[name] = symbol;
  }
  size_t size = 0;
  Nvrtc()->nvrtcGetCUBINSize(program, &size);
  if (size == 0) return absl::UnknownError("its options ask for no machine code; leave out -arch");
  compiled.image.resize(size);
  Nvrtc()->nvrtcGetCUBIN(program, compiled.image.data());
  return compiled;
}

StatusOr<Compiled> Compile(const v1::Module& module, const SourceFiles& files,
                           int compute_capability, const std::string& extra_options) {
  NvrtcProgram program{fmt::format("#include \"{}\"\n", module.source()), files,
                       OptionsFor(module, compute_capability)};
  for (const auto option : absl::StrSplit(extra_options, ' ', absl::SkipEmpty()))
    program.options.emplace_back(option);
  return RunNvrtc(program);
}

}  // namespace hone
