#pragma once

#include "tuning/family/registry.h"

namespace hone::kernels {

// The families that honed serves.
Registry BuiltinFamilies();

}  // namespace hone::kernels
