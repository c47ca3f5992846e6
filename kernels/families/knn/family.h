#pragma once

#include <memory>

#include "tuning/family/family.h"

namespace hone::knn {

// The operations "knn", the k nearest of some vectors to each query, and "distances", the whole
// matrix.
std::vector<std::unique_ptr<const Family>> NewFamilies();

}  // namespace hone::knn
