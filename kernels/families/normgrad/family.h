#pragma once

#include "tuning/family/registry.h"

namespace hone::kernels::normgrad {

// The backward passes of layernorm and rmsnorm.
void Register(Registry& registry);

}  // namespace hone::kernels::normgrad
