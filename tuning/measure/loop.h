#pragma once

#include <functional>

#include "tuning/measure/measurer.h"
#include "tuning/search/tuner.h"

namespace hone {

// The loop behind every tune: asks, measures and tells until the tuner is done, and reports each
// round as it ends. If `report` fails, so does this, and a later call goes on from there.
StatusOr<v1::Verdict> RunTune(Tuner& tuner, Measurer& measurer,
                              const std::function<Status(const v1::Progress&)>& report);

}  // namespace hone
