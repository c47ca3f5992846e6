// The family's kinds of strategy, in the manner of a product::MainLoop. They take a convolution
// with at least one element of output.
#pragma once

#include "kernels/families/conv/convolution.h"
#include "kernels/product/main_loops.h"

namespace hone::kernels::conv {

// All of a GPU's strategies: the kinds below, with their tensors transposed if need be.
Guesses GpuGuesses(const Convolution& conv, const Hardware& gpu, const Restriction& only);
Status AddGpuSteps(v1::Plan& plan, const Convolution& conv, const v1::Environment& gpu,
                   const v1::Strategy& strategy);

// "hopper" and "portable": the forward pass on the product engine, with windows for A.
Guesses HopperGuesses(const Convolution& conv, const Hardware& gpu, size_t count);
Status AddHopper(v1::Plan& plan, const Convolution& conv, const v1::Environment& gpu,
                 const v1::Strategy& strategy);
Guesses PortableGuesses(const Convolution& conv, const Hardware& gpu, size_t count);
Status AddPortable(v1::Plan& plan, const Convolution& conv, const v1::Environment& gpu,
                   const v1::Strategy& strategy);

// "patch": the forward pass in 16 bits, where channels are few or groups small.
Guesses PatchGuesses(const Convolution& given, const Hardware& gpu, size_t count);
Status AddPatch(v1::Plan& plan, const Convolution& given, const v1::Environment& gpu,
                const v1::Strategy& strategy);

// "cudnn": the library's suggestions.
std::vector<v1::Strategy> CudnnStrategies();
Status AddCudnn(v1::Plan& plan, const Convolution& conv, const v1::Environment& gpu,
                const v1::Strategy& strategy);

// "sequential", "simd" and "parallel": windows are copied out a block at a time for the engine's
// CPU kernel. A gradient has only plain loops.
inline constexpr const char* kBlockedFunction = "conv_blocked";
inline constexpr const char* kPlainFunction = "conv_plain";
Guesses CpuGuesses(const Convolution& conv, const v1::Environment& cpu, const Restriction& only);
Status AddCpuStep(v1::Plan& plan, const Convolution& conv, const v1::Environment& cpu,
                  const v1::Strategy& strategy);
void RunBlocked(std::span<void* const> arguments);
void RunPlain(std::span<void* const> arguments);

}  // namespace hone::kernels::conv
