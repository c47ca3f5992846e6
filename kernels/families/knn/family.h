#pragma once

#include "tuning/family/registry.h"

namespace hone::kernels::knn {

// The operations "knn", the k nearest of some vectors to each query, and "distances", the whole
// matrix.
void Register(Registry& registry);

}  // namespace hone::kernels::knn
