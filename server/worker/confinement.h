// Keeps the processes that handle callers' code from the rest of the machine.
#pragma once

#include "base/process.h"
#include "hone/worker/worker.pb.h"

namespace hone::server {

enum class Duty { kCompiling, kRunningOnCpu, kRunningOnGpu };

// Restricts this process and its children for good, with whatever means the kernel has. Call it
// before any thread is started.
Status Confine(const worker::Confinement& confinement, Duty duty);

// The means that this kernel has, such as "Landlock 4".
std::vector<std::string> MeansOfConfinement();

// The means that this kernel lacks, such as "Landlock". Empty if it has them all.
std::string MissingConfinement();

// The part of this process's environment that compilers and CUDA need. The rest may hold secrets.
Variables ConfinedVariables(const std::filesystem::path& folder);

}  // namespace hone::server
