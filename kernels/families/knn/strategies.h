// The family's strategies and its reference. They take a task with at least one element of output.
#pragma once

#include "kernels/common/guesses.h"
#include "kernels/families/knn/describe.h"

namespace hone::kernels::knn {

// "hopper", "portable", "gemv" and "stream", after the kernel that scores.
Guesses GpuGuesses(const Task& task, const Hardware& gpu, const Restriction& only);
Status AddGpuSteps(v1::Plan& plan, const Task& task, const v1::Environment& gpu,
                   const v1::Strategy& strategy);

// "sequential", "simd" and "parallel".
inline constexpr const char* kCpuFunction = "knn_blocked";
Guesses CpuGuesses(const Task& task, const v1::Environment& cpu, const Restriction& only);
Status AddCpuStep(v1::Plan& plan, const Task& given, const v1::Environment& cpu,
                  const v1::Strategy& strategy);
void RunOnCpu(std::span<void* const> arguments);

inline constexpr const char* kReferenceFunction = "knn_reference";
Reference ReferenceFor(const Task& given, v1::DeviceKind kind);
void RunReference(std::span<void* const> arguments);

// With the constants METRIC, ELEMENT and WIDTH.
v1::KernelStep KernelFor(const Task& task, std::string_view name);

}  // namespace hone::kernels::knn
