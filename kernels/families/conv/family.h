#pragma once

#include "tuning/family/registry.h"

namespace hone::kernels::conv {

// The operation "conv": a convolution along one to three axes, or one of its gradients.
void Register(Registry& registry);

}  // namespace hone::kernels::conv
