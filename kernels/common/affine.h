// The optional weight and bias with which a norm ends.
#pragma once

#include <string>

#include "kernels/common/roles.h"

namespace hone::kernels {

struct Affine {
  std::optional<int> weight, bias;  // Their slots.

  static StatusOr<Affine> Of(const Roles& roles) {
    if (roles["bias"] && !roles["weight"]) return BadInput("bias: it needs a weight");
    return Affine{roles["weight"], roles["bias"]};
  }

  // As a workload file writes them.
  std::string Text() const {
    return std::string(weight ? " weight=true" : "") + (bias ? " bias=true" : "");
  }
};

}  // namespace hone::kernels
