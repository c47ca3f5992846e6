// The compilers that are programs, as this process's environment finds them.
#pragma once

#include <filesystem>
#include <vector>

#include "base/status.h"
#include "hone/v1/plan.pb.h"

namespace hone::kernels {

// For COMPILER_CC, COMPILER_CXX and COMPILER_NVCC: "cc", "c++" and "nvcc". Empty for the others.
std::string ProgramName(v1::Compiler compiler);

// $CC and $CXX come before PATH, and so does $CUDA_HOME.
StatusOr<std::filesystem::path> FindCompiler(v1::Compiler compiler);

// Runs one in the current folder and process group, and returns what it has printed. If it fails,
// that is the message of a kUnknown.
StatusOr<std::string> RunCompiler(v1::Compiler compiler, const std::vector<std::string>& arguments);

StatusOr<std::string> CompilerVersion(v1::Compiler compiler);

// Those that exist of the places where the CUDA Toolkit may be, the likeliest first.
std::vector<std::filesystem::path> CudaFolders();

// Where the compilers keep their own programs, headers and libraries.
std::vector<std::filesystem::path> ToolchainFolders();

}  // namespace hone::kernels
