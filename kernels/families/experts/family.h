#pragma once

#include "tuning/family/registry.h"

namespace hone::kernels::experts {

// A mixture-of-experts layer, after its router.
void Register(Registry& registry);

}  // namespace hone::kernels::experts
