// The product engine: the main loops that multiply, for any family whose work is a matrix product.
// Everything here is pure, and takes a job with at least one element of output. The loops are
// fastest if the rows of that output are contiguous.
#pragma once

#include <array>

#include "kernels/common/guesses.h"
#include "kernels/product/job.h"

namespace hone::kernels::product {

struct MainLoop {
  std::string_view name;

  // Fails with Ineligible, and the reason, if none of its strategies can serve the job.
  Status (*eligibility)(const Job&, const v1::Environment&);

  // Its space: about `count` of the likeliest strategies, best first. SIZE_MAX asks for all.
  Guesses (*guesses)(const Job&, const Hardware&, size_t count);

  // Its model's estimate for one strategy, in the unit of its guesses. Zero if that cannot serve.
  double (*cost)(const Job&, const Hardware&, const v1::Strategy&);

  // Appends a strategy's step and reserves its workspace, or fails with Ineligible.
  Status (*add_step)(v1::Plan&, const Job&, const v1::Environment&, const v1::Strategy&);
};

extern const MainLoop kHopperLoop;    // wgmma and TMA, for lines that are aligned to 16 bytes.
extern const MainLoop kGemvLoop;      // A few rows, with both factors contiguous along k.
extern const MainLoop kPortableLoop;  // mma.sync, or plain arithmetic for true f32.
extern const MainLoop kCpuLoop;       // Cache-blocked, with vectors and threads.

// The GPU's loop of this strategy, or null.
const MainLoop* GpuLoopOf(const v1::Strategy& strategy);

// All that a GPU can do with a job that has no operands of its own: each loop, with the factors
// packed if need be, and last the strategy "simple", which takes any type and strides.
Guesses GpuGuesses(const Job& job, const Hardware& gpu, const Restriction& only);
Status AddGpuSteps(v1::Plan& plan, const Job& job, const v1::Environment& gpu,
                   const v1::Strategy& strategy);

// The same for the CPU: "sequential", "simd" and "parallel". The family lists RunBlocked, of
// cpu/kernel.h, among its host functions.
Guesses CpuGuesses(const Job& job, const v1::Environment& cpu, const Restriction& only);
Status AddCpuStep(v1::Plan& plan, const Job& job, const v1::Environment& cpu,
                  const v1::Strategy& strategy);

// Of all the strategies that those four functions know.
inline constexpr auto kStrategyNames = std::to_array<std::string_view>(
    {"hopper", "gemv", "portable", "simple", "sequential", "simd", "parallel"});

// Coordinates have 32 bits in the GPU's loops, and tiles overhang.
inline constexpr int64_t kMaxExtent = 1 << 28;

}  // namespace hone::kernels::product
