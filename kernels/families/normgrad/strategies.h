// The family's strategies and its reference.
#pragma once

#include "kernels/common/guesses.h"
#include "kernels/families/normgrad/describe.h"

namespace hone::kernels::normgrad {

// "sweep", and "simple" for rows that are too long for it.
Guesses GpuGuesses(const Task& task, const Hardware& gpu, const Restriction& only);
Status AddGpuSteps(v1::Plan& plan, const Task& task, const v1::Environment& gpu,
                   const v1::Strategy& strategy);

// "sequential" and "parallel".
inline constexpr const char* kCpuFunction = "normgrad_rows";
Guesses CpuGuesses(const Task& task, const v1::Environment& cpu, const Restriction& only);
Status AddCpuStep(v1::Plan& plan, const Task& task, const v1::Environment& cpu,
                  const v1::Strategy& strategy);
void RunOnCpu(std::span<void* const> arguments);

inline constexpr const char* kReferenceFunction = "normgrad_reference";
Reference ReferenceFor(const Task& task, v1::DeviceKind kind);
void RunReference(std::span<void* const> arguments);

}  // namespace hone::kernels::normgrad
