#pragma once

#include "tuning/family/registry.h"

namespace hone {

// The families that honed serves.
Registry BuiltinFamilies();

}  // namespace hone
