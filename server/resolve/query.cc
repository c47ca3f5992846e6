#include "server/resolve/query.h"

namespace hone::server {
namespace {

const char* WhyFrozen(const CheckedQuery& query) {
  return query.frozen_by == FrozenBy::kDaemon ? "the daemon is frozen"
                                              : "this client has set tuning.frozen";
}

}  // namespace

Status MayMeasure(const CheckedQuery& query) {
  const std::string& label = query.instance.label();
  if (query.frozen())
    return Error(Code::kNotFound, "{}: no answer is stored, and {}", label, WhyFrozen(query));
  if (query.user.role >= Role::kTune) return OkStatus();
  return Error(Code::kPermissionDenied, "{}: no answer is stored, and {} has only the role read",
               label, query.user.name);
}

Status MayMeasureAgain(const CheckedQuery& query, const storage::VerdictPtr& stored) {
  if (!query.frozen() && !(stored && stored->pinned())) return OkStatus();
  return Error(Code::kFailedPrecondition, "{} cannot be measured again: {}", query.instance.label(),
               query.frozen() ? WhyFrozen(query) : "it is pinned; unpin it first");
}

}  // namespace hone::server
