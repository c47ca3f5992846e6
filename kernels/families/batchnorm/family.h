#pragma once

#include <memory>

#include "tuning/family/family.h"

namespace hone::batchnorm {

// Normalises each channel by a mean and a variance that are given, as a trained layer does.
std::unique_ptr<const Family> NewFamily();

}  // namespace hone::batchnorm
