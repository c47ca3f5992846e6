#pragma once

#include <memory>

#include "tuning/family/family.h"

namespace hone::rows {

// The operations along a tensor's last dimension: softmax, log_softmax, layernorm, rmsnorm, l2norm
// and reduce.
std::vector<std::unique_ptr<const Family>> NewFamilies();

}  // namespace hone::rows
