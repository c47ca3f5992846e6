#include "client/cpp/plans/fetch.h"

#include <algorithm>

#include "kernels/launch/gpus.h"
#include "tuning/family/plan.h"

namespace hone::internal {

StatusOr<Fetched> FetchPlan(const Connection& connection, const kernels::Loader& loader,
                            v1::ResolveRequest& request) {
  v1::Constraints& constraints = *request.mutable_query()->mutable_constraints();
  const auto image = [&](const std::string& hash) { return connection.GetModule(hash); };
  for (size_t attempt = 1;; ++attempt) {
    HONE_ASSIGN_OR_RETURN(v1::Answer answer, connection.Resolve(request));
    if (std::ranges::any_of(StepsOf(answer.plan()), &v1::Step::has_cudnn)) {
      *constraints.mutable_libraries() = kernels::VendorLibraries();
      if (!CheckConstraints(answer.plan(), constraints).ok()) {
        HONE_ASSIGN_OR_RETURN(answer, connection.Resolve(request));
      }
    }
    StatusOr<kernels::Launcher> launcher = loader.Load(answer.plan(), image);
    if (launcher.ok()) return Fetched{std::move(answer), *std::move(launcher)};
    // The daemon has found a module damaged, and compiles it anew when it is asked again.
    if (!absl::IsNotFound(launcher.status()) ||
        std::cmp_greater(attempt, StepsOf(answer.plan()).size()))
      return launcher.status();
  }
}

}  // namespace hone::internal
