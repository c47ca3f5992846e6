// How much the kernels of ceilings.cu do in a step.
#pragma once

namespace hone::kernels {

inline constexpr int kPeakThreads = 384;
inline constexpr int kPeakChains = 8;     // Multiply-adds for each thread.
inline constexpr int kPeakColumns = 128;  // Each warpgroup multiplies 64 by 64 by this.

}  // namespace hone::kernels
