#include "kernels/compile/toolchain.h"

#include <absl/strings/str_split.h>
#include <fcntl.h>

#include <array>

#include "base/files.h"
#include "base/process.h"
#include "base/unique_fd.h"

namespace hone::kernels {
namespace {

namespace fs = std::filesystem;

std::string Variable(const char* name) {
  const char* const value = std::getenv(name);
  return value == nullptr ? "" : value;
}

// The folder above a program's `bin`, behind any links.
fs::path PrefixOf(const fs::path& program) {
  std::error_code ignored;
  return fs::canonical(program, ignored).parent_path().parent_path();
}

}  // namespace

std::string ProgramName(v1::Compiler compiler) {
  if (compiler == v1::COMPILER_CC) return "cc";
  if (compiler == v1::COMPILER_CXX) return "c++";
  return compiler == v1::COMPILER_NVCC ? "nvcc" : "";
}

StatusOr<fs::path> FindCompiler(v1::Compiler compiler) {
  const bool is_nvcc = compiler == v1::COMPILER_NVCC;
  std::string name = is_nvcc ? "" : Variable(compiler == v1::COMPILER_CC ? "CC" : "CXX");
  if (name.empty()) name = ProgramName(compiler);
  std::string path = Variable("PATH");
  if (is_nvcc) path = fmt::format("{}/bin:{}:/usr/local/cuda/bin", Variable("CUDA_HOME"), path);
  for (const std::string& folder : std::vector<std::string>(absl::StrSplit(path, ':'))) {
    const fs::path program = fs::path(folder) / name;
    if (program.is_absolute() && access(program.c_str(), X_OK) == 0) return program;
  }
  return Error(Code::kFailedPrecondition,
               "the daemon finds no {}; install it, or put it on the daemon's PATH", name);
}

StatusOr<std::string> RunCompiler(v1::Compiler compiler,
                                  const std::vector<std::string>& arguments) {
  HONE_ASSIGN_OR_RETURN(fs::path program, FindCompiler(compiler));
  if (compiler == v1::COMPILER_NVCC)
    program = fs::canonical(program);  // It looks beside itself for its parts.
  std::array<int, 2> ends{};
  if (pipe2(ends.data(), O_CLOEXEC) != 0) return SystemError("cannot start {}", program.string());
  const UniqueFd ours(ends[0]);
  UniqueFd theirs(ends[1]);
  Command command{.program = program,
                  .arguments = {program},
                  .descriptors = {-1, theirs.get(), theirs.get()},
                  .own_session = false};
  command.arguments.insert(command.arguments.end(), arguments.begin(), arguments.end());
  HONE_ASSIGN_OR_RETURN(const pid_t pid, Spawn(command));
  theirs = {};
  const std::string output = ReadToEnd(ours.get(), "the compiler's output").value_or("");
  if (Reap(pid) == 0) return output;
  return absl::UnknownError(output.empty() ? "the compiler failed, and did not say why" : output);
}

// nvcc's first line is only its name.
StatusOr<std::string> CompilerVersion(v1::Compiler compiler) {
  const StatusOr<std::string> output = RunCompiler(compiler, {"--version"});
  if (!output.ok()) return absl::FailedPreconditionError(output.status().message());
  const size_t release = output->find(", V");
  const size_t start = release == std::string::npos ? 0 : release + 3;
  return output->substr(start, output->find('\n', start) - start);
}

std::vector<fs::path> CudaFolders() {
  std::vector<fs::path> folders = {Variable("CUDA_HOME"),
                                   PrefixOf(FindCompiler(v1::COMPILER_NVCC).value_or("")),
                                   "/usr/local/cuda"};
  std::error_code ignored;
  std::erase_if(folders,
                [&](const fs::path& folder) { return !fs::is_directory(folder, ignored); });
  return folders;
}

std::vector<fs::path> ToolchainFolders() {
  std::vector<fs::path> prefixes = CudaFolders();
  for (const v1::Compiler compiler : {v1::COMPILER_CC, v1::COMPILER_CXX}) {
    if (const StatusOr<fs::path> program = FindCompiler(compiler); program.ok())
      prefixes.push_back(PrefixOf(*program));
  }
  // A prefix may be somebody's home, so only these parts of it count.
  std::vector<fs::path> folders;
  for (const fs::path& prefix : prefixes) {
    for (const char* part :
         {"bin", "include", "lib", "lib64", "libexec", "nvvm", "targets", "x86_64-conda-linux-gnu"})
      folders.push_back(prefix / part);
  }
  return folders;
}

}  // namespace hone::kernels
