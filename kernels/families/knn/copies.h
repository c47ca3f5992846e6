// The sizes of copies.cu, for the host that plans it and the kernel.
#pragma once

namespace hone::kernels::knn {

inline constexpr int kCopyThreads = 1024;

// The vectors that a block looks through. A collection of no more is quick to measure whole.
inline constexpr int kCopyStretch = 4096;

}  // namespace hone::kernels::knn
