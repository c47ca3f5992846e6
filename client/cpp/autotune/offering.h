// Describes a caller's function to the daemon.
#pragma once

#include "client/cpp/autotune/autotuner.h"

namespace hone::internal {

// It has no candidates yet, which a look-up does not need.
StatusOr<v1::Offer> OfferOf(const Contest& contest, const Config& config);

// Adds those that the caller's conditions and priorities admit, the default first.
Status AddCandidates(v1::Offer& offer, BoundCandidates& candidates);

}  // namespace hone::internal
