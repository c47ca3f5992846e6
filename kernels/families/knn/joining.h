#pragma once

#include "tuning/family/family.h"

namespace hone::knn {

Joining JoiningOf(const v1::Problem& problem);

}  // namespace hone::knn
