#pragma once

#include "tuning/family/registry.h"

namespace hone::kernels::cosface {

// The operation "cosface": a classifier's logits, with a margin taken from each row's own class.
//
//   y[i,j] = scale * (x[i] . w[j] - (j == labels[i] ? margin : 0))
void Register(Registry& registry);

}  // namespace hone::kernels::cosface
