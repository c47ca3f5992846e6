#pragma once

#include <span>

#include "kernels/families/experts/layer.h"

namespace hone::kernels::experts {

Guesses CpuGuesses(const Layer& layer, const v1::Environment& cpu, const Restriction& only);
Status AddCpuSteps(v1::Plan& plan, const Layer& layer, const v1::Environment& cpu,
                   const v1::Strategy& strategy);

// The host functions of those steps.
void GatherOnCpu(std::span<void* const> arguments);
void QuantiseOnCpu(std::span<void* const> arguments);
void CombineOnCpu(std::span<void* const> arguments);

// A strategy is one of a main loop's for each product. Their parameters begin with up_ and down_.
Guesses GpuGuesses(const Layer& layer, const Hardware& gpu, const Restriction& only);
Status AddGpuSteps(v1::Plan& plan, const Layer& layer, const v1::Environment& gpu,
                   const v1::Strategy& strategy);

Reference ReferenceFor(const Layer& layer, v1::DeviceKind kind);
void RunReferenceStep(std::span<void* const> arguments);

}  // namespace hone::kernels::experts
