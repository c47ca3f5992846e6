#pragma once

#include "kernels/families/conv/convolution.h"
#include "tuning/family/family.h"

namespace hone::kernels::conv {

StatusOr<Description> Describe(const v1::Problem& request);

// Takes a problem that Describe returned.
Scaling ScalingOf(const v1::Problem& problem);

// Takes a problem that Describe returned.
Convolution ConvolutionOf(const v1::Problem& problem);

}  // namespace hone::kernels::conv
