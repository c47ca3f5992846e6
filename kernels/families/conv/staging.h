// Plans that transpose: steps that give a kernel dense, channels-last copies in the workspace.
#pragma once

#include <functional>

#include "base/status.h"
#include "kernels/families/conv/convolution.h"

namespace hone::kernels::conv {

// The bits of a strategy's parameter `pack`. With the first two, channels are also padded to 16
// bytes.
inline constexpr int kPackX = 1;
inline constexpr int kPackW = 2;
inline constexpr int kPackY = 4;

// The tensors that the main loops cannot take as they are.
int TensorsToPack(const Convolution& conv);

// Adds the copies, and between them whatever `convolve` adds for the convolution that is left to
// do.
Status WithPacking(v1::Plan& plan, Convolution conv, int tensors,
                   const std::function<Status(const Convolution&)>& convolve);

// With no strides, the gradient of x is a forward pass over that of y, through mirrored filters.
// Any other pass is returned as it is.
Convolution AsForward(Convolution conv);

}  // namespace hone::kernels::conv
