#pragma once

#include <mutex>

#include "base/lru_cache.h"
#include "hone/v1/lease.pb.h"
#include "server/resolve/definitions.h"
#include "server/resolve/query.h"

namespace hone::server {

// A QueryChecker validates what a client has sent, and turns it into a CheckedQuery. It selects the
// device, finds the family, and fills in the daemon's defaults. It does not look at the store.
//
// A malformed request fails with kInvalidArgument. A definition that the daemon does not have fails
// with kNotFound, and the client then sends it again.
//
// Thread-safe.
class QueryChecker {
 public:
  // The arguments must outlive it.
  QueryChecker(const Config& config, const Registry& registry, const Definitions& definitions,
               Devices& devices)
      : config_(config), registry_(registry), definitions_(definitions), devices_(devices) {}

  // The result refers to the message, which must outlive it.
  StatusOr<CheckedQuery> Check(const v1::Query& sent, const User& user) const;
  StatusOr<CheckedQuery> Check(const v1::Offer& offer, const User& user) const;

  // As Check, for a query that Execute is about to run.
  StatusOr<CheckedQuery> CheckToExecute(const v1::Query& sent, const User& user) const;

  // Returns the query for some of `whole`'s rows on a device. Zero rows means all of them.
  StatusOr<CheckedQuery> Part(const CheckedQuery& whole, int64_t rows,
                              const v1::Device& device) const;

 private:
  using Describe = std::function<StatusOr<ProblemInstance>(const v1::Device&)>;

  StatusOr<CheckedQuery> Check(const v1::Query& sent, const User& user,
                               const v1::DeviceSelector& selector, const Describe& describe) const;
  v1::Problem WithDefaults(const v1::Query& sent, const v1::Device& device) const;
  StatusOr<ProblemInstance> BuiltIn(v1::Problem problem, const v1::Device& device,
                                    v1::TimingMode mode, v1::Objective objective) const;

  const Config& config_;
  const Registry& registry_;
  const Definitions& definitions_;
  Devices& devices_;
  mutable std::mutex mutex_;
  mutable LruCache<ProblemInstance> recent_{256 << 10};  // By their requests. Guarded by mutex_.
};

}  // namespace hone::server
