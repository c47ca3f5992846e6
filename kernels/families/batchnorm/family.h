#pragma once

#include "tuning/family/registry.h"

namespace hone::kernels::batchnorm {

// Normalises each channel by a mean and a variance that are given, as a trained layer does.
void Register(Registry& registry);

}  // namespace hone::kernels::batchnorm
