#pragma once

#include "tuning/registry.h"

namespace hone {

// The families that honed serves.
Registry BuiltinFamilies();

}  // namespace hone
