#pragma once

#include <memory>

#include "tuning/family/family.h"

namespace hone::kernels::precision {

// A family of products, with its f32 problems in each v1::Precision too. Such a plan converts
// inputs into the workspace, and runs one of the family's own plans for the narrower problem.
std::unique_ptr<const Family> WithPrecisions(std::unique_ptr<const Family> products);

}  // namespace hone::kernels::precision
