// How sibling products lie side by side in one launch, for the host and the kernel.
#pragma once

namespace hone::kernels::matmul {

// The weights of a gate and of its partner take turns of so many lines.
inline constexpr int kGateLines = 64;

// Otherwise each product follows the one before. These are the units at which two of them start.
struct Seams {
  int second;
  int third;
};

}  // namespace hone::kernels::matmul
