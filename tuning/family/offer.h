// Candidates that a client brings, and measures itself.
#pragma once

#include "hone/v1/lease.pb.h"
#include "tuning/family/registry.h"

namespace hone {

inline constexpr std::string_view kMeasuredByClient = "client";

// The offer's candidates, tier behind tier. Takes an offer that InstanceOf accepts.
Space SpaceOf(const v1::Offer& offer);

// Checks an offer. Its family has a space, but no plans.
StatusOr<ProblemInstance> InstanceOf(v1::Offer offer, const v1::Environment& environment);

// Text that an offer can carry: printable ASCII, with a hash in place of the end of a long one.
std::string Printable(std::string_view text);

}  // namespace hone
