#pragma once

#include <string>

#include "server/access/user.h"
#include "server/stats/statistics.h"
#include "storage/record.h"
#include "tuning/family/registry.h"

namespace hone::server {

// A request's job.
struct JobId {
  std::string name;    // Scoped by the user. Empty for none.
  bool local = false;  // All of its ranks ask this daemon.

  bool empty() const { return name.empty(); }
  bool spans_nodes() const { return !empty() && !local; }
};

// Who has ruled out measuring.
enum class FrozenBy { kNobody, kClient, kDaemon };

// A v1::Query that a QueryChecker has accepted, with its device, family and key looked up. It
// refers to the message, which must outlive it.
struct CheckedQuery {
  ProblemInstance instance;
  const v1::Device& device;
  const v1::Constraints& constraints;
  const v1::Problem& asked;  // As the request wrote it.
  JobId job;
  v1::Level level;
  User user;
  bool executes = false;                // It is Execute's, and so is asked again for each call.
  Statistics::Sums* counted = nullptr;  // Receives what its answer adds to the statistics.
  bool trial = false;                   // It is about a trial, which the statistics leave out.
  bool accepts_stale = false;
  FrozenBy frozen_by = FrozenBy::kNobody;
  bool any_card = false;  // The request named none.
  double max_error = 0;   // Above zero if its precision is adaptive.

  const std::string& key() const { return instance.key().id(); }
  bool frozen() const { return frozen_by != FrozenBy::kNobody; }
};

// Fails with kNotFound if the query is frozen, and with kPermissionDenied if its user may only
// read.
Status MayMeasure(const CheckedQuery& query);

// Whether an error says only that there is no answer, and that none may be measured.
inline bool IsUnmeasured(const Status& status) {
  return absl::IsNotFound(status) || absl::IsPermissionDenied(status);
}

// For a forced tune. Fails with kFailedPrecondition if the query is frozen, or if `stored`, which
// may be null, is a pin.
Status MayMeasureAgain(const CheckedQuery& query, const storage::VerdictPtr& stored);

}  // namespace hone::server
