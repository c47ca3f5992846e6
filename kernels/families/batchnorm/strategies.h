// The family's strategies and its reference. They take a task with at least one element.
#pragma once

#include "kernels/common/guesses.h"
#include "kernels/families/batchnorm/describe.h"

namespace hone::kernels::batchnorm {

// "map".
Guesses GpuGuesses(const Task& task, const Hardware& gpu, const Restriction& only);
Status AddGpuStep(v1::Plan& plan, const Task& task, const v1::Environment& gpu,
                  const v1::Strategy& strategy);

// "sequential" and "parallel".
inline constexpr const char* kCpuFunction = "batchnorm_map";
Guesses CpuGuesses(const Task& task, const v1::Environment& cpu, const Restriction& only);
Status AddCpuStep(v1::Plan& plan, const Task& task, const v1::Environment& cpu,
                  const v1::Strategy& strategy);
void RunOnCpu(std::span<void* const> arguments);

inline constexpr const char* kReferenceFunction = "batchnorm_reference";
Reference ReferenceFor(const Task& task, v1::DeviceKind kind);
void RunReference(std::span<void* const> arguments);

}  // namespace hone::kernels::batchnorm
