#pragma once

#include "client/cpp/connection/connection.h"
#include "kernels/launch/launcher.h"

namespace hone::internal {

struct Fetched {
  v1::Answer answer;
  kernels::Launcher launcher;
};

// Asks for a plan, and loads it into the calling thread's CUDA context. If the plan calls cuDNN,
// the request gets that library's version.
StatusOr<Fetched> FetchPlan(const Connection& connection, const kernels::Loader& loader,
                            v1::ResolveRequest& request);

}  // namespace hone::internal
