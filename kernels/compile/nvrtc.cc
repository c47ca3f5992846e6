#include "kernels/compile/nvrtc.h"

#include <absl/cleanup/cleanup.h>
#include <absl/strings/str_split.h>
#include <nvrtc.h>

#include <algorithm>
#include <mutex>
#include <vector>

#include "base/shared_library.h"
#include "tuning/problem/cuda_version.h"

// clang-format off
#define HONE_NVRTC_FUNCTIONS(X)                                                                    \
  X(nvrtcAddNameExpression) X(nvrtcCompileProgram) X(nvrtcCreateProgram) X(nvrtcDestroyProgram)    \
  X(nvrtcGetCUBIN) X(nvrtcGetCUBINSize) X(nvrtcGetErrorString) X(nvrtcGetLoweredName)              \
  X(nvrtcGetNumSupportedArchs) X(nvrtcGetProgramLog) X(nvrtcGetProgramLogSize) X(nvrtcGetPTX)      \
  X(nvrtcGetPTXSize) X(nvrtcGetSupportedArchs) X(nvrtcVersion)
// clang-format on

namespace hone::kernels {
namespace {

// One copy of the library.
struct Nvrtc {
  HONE_NVRTC_FUNCTIONS(HONE_DECLARE_FUNCTION)
  CudaVersion version;
  std::vector<int> architectures;  // Compute capabilities, in rising order.
  std::string name;                // For messages.
};

// The first copy that is new enough, and passes the check.
StatusOr<Nvrtc> FindNvrtc(const std::function<Status(const Nvrtc&)>& check) {
  Nvrtc table;
  const auto bind = [&](const SharedLibrary& library) {
    HONE_NVRTC_FUNCTIONS(HONE_BIND_FUNCTION)
    table.nvrtcVersion(&table.version.major, &table.version.minor);
    table.name = fmt::format("NVRTC {} in {}", table.version.Text(), library.folder().string());
    if (table.version < kOldestNvrtc)
      return Error(Code::kFailedPrecondition, "{} is too old: Hone needs {} or later", table.name,
                   kOldestNvrtc.Text());
    int count = 0;
    table.nvrtcGetNumSupportedArchs(&count);
    table.architectures.resize(count);
    table.nvrtcGetSupportedArchs(table.architectures.data());
    return check(table);
  };
  HONE_RETURN_IF_ERROR(SharedLibrary::Open({"libnvrtc.so.13", "libnvrtc.so.12"}, bind).status());
  // NVRTC asks for this by its name alone, which finds a wheel's copy only if that is loaded.
  SharedLibrary::Open({("libnvrtc-builtins.so." + table.version.Text()).c_str()}).IgnoreError();
  return table;
}

// The copy of that version, or with none the first.
StatusOr<const Nvrtc*> NvrtcOf(const std::string& version) {
  static std::mutex mutex;
  static auto* const kCopies = new std::map<std::string, Nvrtc>();
  const std::lock_guard lock(mutex);
  if (!kCopies->contains(version)) {
    HONE_ASSIGN_OR_RETURN(Nvrtc found, FindNvrtc([&](const Nvrtc& copy) {
                            if (version.empty() || copy.version.Text() == version)
                              return OkStatus();
                            return Error(Code::kFailedPrecondition,
                                         "NVRTC {} is gone; run `hone stop`", version);
                          }));
    kCopies->emplace(version, std::move(found));
  }
  return &kCopies->at(version);
}

// Text of the size that one function gives, from another.
template <typename Size, typename Get>
std::string ResultOf(nvrtcProgram program, Size size_of, Get get) {
  size_t size = 0;
  size_of(program, &size);
  std::string result(size, '\0');
  if (size > 0) get(program, result.data());
  return result;
}

}  // namespace

Status ChooseNvrtc(v1::Environment& gpu) {
  const int card = gpu.compute_capability();
  const auto runs = [&](const Nvrtc& copy) { return CheckRunsOn(gpu, copy.version, copy.name); };
  StatusOr<Nvrtc> chosen = FindNvrtc([&](const Nvrtc& copy) {
    if (std::ranges::count(copy.architectures, card) > 0) return runs(copy);
    return absl::NotFoundError("it does not know the card");
  });
  auto& versions = *gpu.mutable_versions();
  if (!chosen.ok()) {
    HONE_ASSIGN_OR_RETURN(chosen, FindNvrtc(runs));
    // The first of a generation asks for the least.
    int ptx = chosen->architectures.front();
    for (const int known : chosen->architectures)
      ptx = known % 10 == 0 && known < card ? known : ptx;
    versions["ptx"] = std::to_string(ptx);
  }
  versions["nvrtc"] = chosen->version.Text();
  return OkStatus();
}

void WakeNvrtc(bool warm) {
  if (NvrtcOf("").ok() && warm)
    RunNvrtc({"__global__ void f() {}", {}, {"--gpu-architecture=sm_80"}}, {}).IgnoreError();
}

// wgmma exists only in the "a" target, which runs on exactly that chip.
std::string ArchitectureOption(const v1::Environment& gpu) {
  if (gpu.versions().contains("ptx")) return "--gpu-architecture=compute_" + VersionOf(gpu, "ptx");
  return fmt::format("--gpu-architecture=sm_{}{}", gpu.compute_capability(),
                     gpu.compute_capability() == 90 ? "a" : "");
}

StatusOr<Compiled> RunNvrtc(const NvrtcProgram& source, const v1::Environment& gpu) {
  HONE_ASSIGN_OR_RETURN(const Nvrtc* const nvrtc, NvrtcOf(VersionOf(gpu, "nvrtc")));
  std::vector<const char*> names;
  std::vector<const char*> texts;
  for (const auto& [name, text] : source.headers) {
    names.push_back(name.c_str());
    texts.push_back(text.c_str());
  }
  nvrtcProgram program = nullptr;
  nvrtcResult result =
      nvrtc->nvrtcCreateProgram(&program, source.text.c_str(), "hone-module.cu",
                                static_cast<int>(names.size()), texts.data(), names.data());
  if (result != NVRTC_SUCCESS) return absl::UnknownError(nvrtc->nvrtcGetErrorString(result));
  const absl::Cleanup destroy = [&] { nvrtc->nvrtcDestroyProgram(&program); };

  for (const std::string& name : source.names)
    nvrtc->nvrtcAddNameExpression(program, ("&" + name).c_str());
  const std::vector<std::string> operators =
      absl::StrSplit(VersionOf(gpu, "options"), ' ', absl::SkipEmpty());
  std::vector<const char*> words;
  for (const auto* options : {&source.options, &operators}) {
    for (const std::string& option : *options) words.push_back(option.c_str());
  }
  result = nvrtc->nvrtcCompileProgram(program, static_cast<int>(words.size()), words.data());
  Compiled compiled;
  compiled.log = ResultOf(program, nvrtc->nvrtcGetProgramLogSize, nvrtc->nvrtcGetProgramLog);
  compiled.log.erase(compiled.log.find_last_not_of(std::string_view("\0\n", 2)) + 1);
  if (result != NVRTC_SUCCESS)
    return absl::UnknownError(compiled.log.empty() ? nvrtc->nvrtcGetErrorString(result)
                                                   : compiled.log);

  for (const std::string& name : source.names) {
    if (const char* symbol = nullptr;
        nvrtc->nvrtcGetLoweredName(program, ("&" + name).c_str(), &symbol) == NVRTC_SUCCESS)
      compiled.symbols[name] = symbol;
  }
  compiled.image = gpu.versions().contains("ptx")
                       ? ResultOf(program, nvrtc->nvrtcGetPTXSize, nvrtc->nvrtcGetPTX)
                       : ResultOf(program, nvrtc->nvrtcGetCUBINSize, nvrtc->nvrtcGetCUBIN);
  if (compiled.image.empty())
    return absl::UnknownError("its options ask for no machine code; leave out -arch");
  return compiled;
}

StatusOr<Compiled> Compile(const v1::Module& module, const SourceFiles& files,
                           const v1::Environment& gpu) {
  NvrtcProgram program{fmt::format("#include \"{}\"\n", module.source()),
                       files,
                       {ArchitectureOption(gpu), "--std=c++20",
                        "--device-as-default-execution-space", kWarnOfSpills}};
  for (const auto& [name, value] : module.constants())
    program.options.push_back(fmt::format("-D{}={}", name, value));
  return RunNvrtc(program, gpu);
}

}  // namespace hone::kernels
