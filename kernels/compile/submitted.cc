#include "kernels/compile/submitted.h"

#include <absl/strings/ascii.h>
#include <absl/strings/match.h>
#include <absl/strings/str_split.h>
#include <cxxabi.h>

#include <algorithm>
#include <array>
#include <ranges>

#include "base/files.h"
#include "embedded/standard_headers.h"
#include "kernels/compile/nvrtc.h"
#include "kernels/compile/toolchain.h"
#include "tuning/family/plan.h"

namespace hone::kernels {
namespace {

namespace fs = std::filesystem;
using Words = std::vector<std::string>;

constexpr const char* kStem = "hone-module";  // Of the files that are not the caller's.

bool IsSymbolic(char c) { return absl::ascii_isalnum(c) || c == '_' || c == '$'; }

// On disk, an include is found as it is on the caller's machine.
Status Unpack(const SourceFiles& files, const fs::path& folder) {
  std::error_code error;
  fs::remove_all(folder, error);
  for (const auto& [name, content] : files) {
    fs::create_directories((folder / name).parent_path(), error);
    HONE_RETURN_IF_ERROR(WriteFile(folder / name, {content}));
  }
  return chdir(folder.c_str()) == 0 ? OkStatus() : SystemError("cannot enter {}", folder.string());
}

std::string RootOf(const v1::Module& module) {
  return fmt::format("{}#include \"{}\"\n{}", module.prologue(), module.source(),
                     module.epilogue());
}

bool Mentions(const SourceFiles& files, std::string_view text) {
  return std::ranges::any_of(std::views::values(files), [&](const std::string& content) {
    return content.find(text) != std::string::npos;
  });
}

// Whether no other way of compiling would help.
bool IsForItsConfiguration(const Status& refusal) {
  return !absl::IsUnknown(refusal) ||
         std::ranges::any_of(
             std::array{"static assertion", "#error", "ptxas", "of memory", "OF_MEMORY"},
             [&](const char* sign) { return absl::StrContains(refusal.message(), sign); });
}

// Ours go first, and only if the caller has not given an option of that name.
Words GpuOptions(const SubmittedBuild& build) {
  const auto& theirs = build.module.options();
  const auto gives = [&](std::string_view name) {
    return std::ranges::any_of(theirs,
                               [&](const std::string& option) { return option.find(name) <= 1; });
  };
  Words options;
  if (!gives("-arch") && !gives("-gpu-architecture"))
    options.push_back(ArchitectureOption(build.device));
  options.emplace_back(kWarnOfSpills);
  if (!gives("-std")) options.emplace_back("--std=c++20");
  options.insert(options.end(), theirs.begin(), theirs.end());
  options.emplace_back("-I.");
  return options;
}

StatusOr<std::string> ByNvrtc(const SubmittedBuild& build) {
  SourceFiles headers = embedded::Sources();
  const std::string include = fmt::format("#include \"{}\"\n", headers.begin()->first);
  for (const char* name : {"assert.h", "cassert",    "cfloat",         "climits",
                           "cmath",    "cstddef",    "cstdint",        "cstdio",
                           "cstdlib",  "cuda.h",     "cuda_runtime.h", "device_launch_parameters.h",
                           "float.h",  "inttypes.h", "limits.h",       "math.h",
                           "stddef.h", "stdint.h",   "stdio.h",        "stdlib.h",
                           "string.h"}) {
    if (!build.files.contains(name)) headers[name] = include;
  }
  NvrtcProgram program{RootOf(build.module),
                       headers,
                       GpuOptions(build),
                       {build.module.names().begin(), build.module.names().end()}};
  // NVRTC always optimises, and refuses to be told so.
  std::erase_if(program.options,
                [](const std::string& option) { return option == "-O2" || option == "-O3"; });
  for (const fs::path& cuda : CudaFolders()) {
    for (const char* part : {"include", "include/cccl"})
      program.options.push_back("-I" + (cuda / part).string());
  }
  // Declaring textures, surfaces and the device runtime takes a sixth of a small kernel's compile.
  const bool minimal = !Mentions(build.files, "cuda") && !Mentions(build.files, "include <");
  if (minimal) program.options.emplace_back("--minimal");
  StatusOr<Compiled> compiled = RunNvrtc(program, build.device);
  if (minimal && !compiled.ok() && !IsForItsConfiguration(compiled.status())) {
    program.options.pop_back();
    compiled = RunNvrtc(program, build.device);
  }
  HONE_RETURN_IF_ERROR(compiled.status());
  return WithNotes(std::move(compiled->image), compiled->symbols, compiled->log);
}

// A pointer to each name instantiates its template, and shows its symbol in the PTX.
StatusOr<std::string> ByNvcc(const SubmittedBuild& build) {
  std::string root = RootOf(build.module);
  for (int i = 0; i < build.module.names_size(); ++i)
    root += fmt::format("__device__ const void* hone_name_{} = (const void*)&{};\n", i,
                        build.module.names(i));
  const std::string stem = kStem;
  HONE_RETURN_IF_ERROR(WriteFile(stem + ".cu", {root}));
  Words arguments = GpuOptions(build);
  std::erase_if(arguments,
                [](const std::string& option) { return option.ends_with("-default-device"); });
  const std::string kind = build.device.versions().contains("ptx") ? "ptx" : "cubin";
  arguments.insert(arguments.end(), {"--" + kind, "--keep", stem + ".cu"});
  HONE_ASSIGN_OR_RETURN(const std::string log, RunCompiler(v1::COMPILER_NVCC, arguments));

  const StatusOr<std::string> ptx = ReadFile(stem + ".ptx");
  StatusOr<std::string> image = ReadFile(stem + "." + kind);
  if (!ptx.ok() || !image.ok())
    return absl::UnknownError("with these options, nvcc makes no single cubin");
  std::map<std::string, std::string> symbols;
  for (int i = 0; i < build.module.names_size(); ++i) {
    const size_t line = ptx->find(fmt::format("hone_name_{} = ", i));
    const size_t end = line == std::string::npos ? line : ptx->find_first_of(");", line);
    if (end == std::string::npos) continue;
    const size_t start = ptx->find_last_of("( ", end) + 1;
    symbols[build.module.names(i)] = ptx->substr(start, end - start);
  }
  return WithNotes(*std::move(image), symbols, log);
}

// Whether NVRTC's refusal may be for host code, a header or an option that only nvcc has.
bool IsBeyondNvrtc(const SubmittedBuild& build, const Status& refusal) {
  const auto says = [&](const char* text) { return absl::StrContains(refusal.message(), text); };
  if (IsForItsConfiguration(refusal)) return false;
  return says("JIT mode") || says("open source file") || says("option") || says("__host__") ||
         Mentions(build.files, "include <") || Mentions(build.files, "include<");
}

StatusOr<std::string> ForHost(const v1::Module& module) {
  const bool is_c = module.compiler() == v1::COMPILER_CC;
  const std::string root = kStem + std::string(is_c ? ".c" : ".cc");
  const std::string library = kStem + std::string(".so");
  HONE_RETURN_IF_ERROR(WriteFile(root, {RootOf(module)}));
  Words arguments = {is_c ? "-Werror=implicit-function-declaration" : "-std=gnu++20",
                     "-O3",
                     "-march=native",
                     "-fPIC",
                     "-fno-semantic-interposition",
                     "-shared",
                     "-Wl,-z,defs",
                     "-Wl,-Bsymbolic",
                     "-o",
                     library,
                     root};
  arguments.insert(arguments.end(), module.options().begin(), module.options().end());
  arguments.insert(arguments.end(), {"-I.", "-lm"});
  HONE_RETURN_IF_ERROR(RunCompiler(module.compiler(), arguments).status());
  const StatusOr<std::string> image = ReadFile(library);
  return image.ok() ? image
                    : absl::UnknownError("with these options, the compiler makes no library");
}

// "void ns::f<4u, float>(float*)" gives "ns::f<4u,float>".
std::string PlainName(const std::string& symbol) {
  const std::unique_ptr<char, decltype(&std::free)> demangled(
      symbol.starts_with("_Z") ? abi::__cxa_demangle(symbol.c_str(), nullptr, nullptr, nullptr)
                               : nullptr,
      std::free);
  std::string name = demangled ? demangled.get() : symbol;
  if (name.starts_with("void ")) name.erase(0, 5);
  name = name.substr(0, name.find('(', name.rfind(">(") + 1));
  std::erase(name, ' ');
  return name;
}

// A symbol is a word of the image, in PTX and in a cubin's string table alike. The driver may still
// find a name that is not, in a compressed fatbin.
StatusOr<std::string> FromReady(const v1::Module& module, const std::string& image) {
  std::map<std::string, std::set<std::string>> mangled;
  for (size_t at = 0; (at = image.find("_Z", at)) != std::string::npos;) {
    const auto start = image.begin() + static_cast<std::ptrdiff_t>(at);
    const std::string symbol(start, std::find_if_not(start, image.end(), IsSymbolic));
    mangled[PlainName(symbol)].insert(symbol);
    at += symbol.size();
  }
  std::map<std::string, std::string> symbols;
  for (const std::string& name : module.names()) {
    std::string wanted = name;
    std::erase(wanted, ' ');
    const std::set<std::string>& found = mangled[wanted];
    if (found.size() > 1)
      return Error(Code::kUnknown, "{} is overloaded; give its mangled name, such as {}", name,
                   *found.begin());
    if (found.empty() && image.find(name) == std::string::npos &&
        !module.source().ends_with(".fatbin"))
      return Error(Code::kUnknown, "it has no {}", name);
    symbols[name] = found.empty() ? name : *found.begin();
  }
  return WithNotes(image, symbols, "");
}

StatusOr<std::string> Build(const SubmittedBuild& build) {
  switch (build.module.compiler()) {
    case v1::COMPILER_CC:
    case v1::COMPILER_CXX: return ForHost(build.module);
    case v1::COMPILER_NVCC: return ByNvcc(build);
    case v1::COMPILER_NVRTC: return ByNvrtc(build);
    default: break;
  }
  StatusOr<std::string> image = ByNvrtc(build);
  const bool retry =
      !image.ok() && IsBeyondNvrtc(build, image.status()) && FindCompiler(v1::COMPILER_NVCC).ok();
  return retry ? ByNvcc(build) : image;
}

// From the first error on, without the lines that only lead to the caller's file.
std::string Excerpt(const std::string& log) {
  std::string excerpt;
  const bool has_error = absl::StrContains(log, "error");
  for (const auto line : absl::StrSplit(log, '\n', absl::SkipEmpty())) {
    if (absl::StartsWith(line, "In file included") ||
        (excerpt.empty() && has_error && !absl::StrContains(line, "error") &&
         !absl::StrContains(line, "undefined reference")))
      continue;
    excerpt += (excerpt.empty() ? "" : "\n") +
               std::string(line.substr(absl::StartsWith(line, "./") ? 2 : 0));
  }
  return excerpt;
}

}  // namespace

StatusOr<std::string> CompileSubmitted(const SubmittedBuild& build, const fs::path& folder) {
  if (build.module.compiler() == v1::COMPILER_READY)
    return FromReady(build.module, build.files.at(build.module.source()));
  HONE_RETURN_IF_ERROR(Unpack(build.files, folder));
  StatusOr<std::string> image = Build(build);
  if (absl::IsUnknown(image.status()))
    return absl::UnknownError(Excerpt(MessageOf(image.status())));
  return image;
}

}  // namespace hone::kernels
