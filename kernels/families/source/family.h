// Operations whose candidates are a caller's own source.
#pragma once

#include <memory>

#include "tuning/family/family.h"

namespace hone::kernels::source {

// Fails with kInvalidArgument, naming what is wrong with the definition.
StatusOr<std::shared_ptr<const Family>> NewFamily(v1::Definition definition);

}  // namespace hone::kernels::source
