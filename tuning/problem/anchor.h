#pragma once

#include <cstdint>

#include "hone/v1/verdict.pb.h"

namespace hone {

// The least whole number at or above `size` that is a power of the level's base, rounded up: 2.5
// for minimal, 2 for balanced and 1.5 for extensive. Zero, and any size at the full level, is
// itself.
int64_t Anchor(int64_t size, v1::Level level = v1::LEVEL_BALANCED);

// The least size that has the same anchor.
int64_t LeastOfAnchor(int64_t size, v1::Level level);

}  // namespace hone
