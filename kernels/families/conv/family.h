#pragma once

#include <memory>

#include "tuning/family/family.h"

namespace hone::conv {

// The operation "conv": a convolution along one to three axes, or one of its gradients.
std::unique_ptr<const Family> NewFamily();

}  // namespace hone::conv
