#pragma once

#include "tuning/family/family.h"

namespace hone::kernels::knn {

Joining JoiningOf(const v1::Problem& problem);

}  // namespace hone::kernels::knn
