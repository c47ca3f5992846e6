#pragma once

#include "client/routing/kernels.h"
#include "kernels/launch/gauges.h"

namespace hone::routing {

// Offers the rival and Hone's kernels to the daemon, which stores the outcome. If this process gets
// the lease, it times both on the call's own tensors and stream. A sample is the longer of the
// device's time and the time that the host takes to queue it, since either can set a program's
// pace.
Status HoldContest(v1::Offer offer, LibraryCall& call, const Kernels& kernels,
                   const Connection& connection, kernels::StreamGaugeMaker& gauge_maker);

}  // namespace hone::routing
