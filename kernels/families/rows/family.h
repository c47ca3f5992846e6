#pragma once

#include "tuning/family/registry.h"

namespace hone::kernels::rows {

// The operations along a tensor's last dimension: softmax, log_softmax, layernorm, rmsnorm, l2norm
// and reduce.
void Register(Registry& registry);

}  // namespace hone::kernels::rows
