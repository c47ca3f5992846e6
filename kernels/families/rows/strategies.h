// The family's strategies and its reference. They take a task with at least one element of output.
#pragma once

#include "kernels/common/guesses.h"
#include "kernels/families/rows/describe.h"

namespace hone::kernels::rows {

// "thread", "warp", "block", "cluster" and "split": the sizes of team.cu's teams.
Guesses GpuGuesses(const Task& task, const Hardware& gpu, const Restriction& only);
Status AddGpuSteps(v1::Plan& plan, const Task& task, const v1::Environment& gpu,
                   const v1::Strategy& strategy);

// "sequential", "simd" and "parallel".
inline constexpr const char* kCpuFunction = "rows_chunked";
Guesses CpuGuesses(const Task& task, const v1::Environment& cpu, const Restriction& only);
Status AddCpuStep(v1::Plan& plan, const Task& task, const v1::Environment& cpu,
                  const v1::Strategy& strategy);
void RunOnCpu(std::span<void* const> arguments);

inline constexpr const char* kReferenceFunction = "rows_reference";
Reference ReferenceFor(const Task& task, v1::DeviceKind kind);
void RunReference(std::span<void* const> arguments);

}  // namespace hone::kernels::rows
