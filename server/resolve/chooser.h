#pragma once

#include "server/resolve/resolver.h"

namespace hone::server {

// A Chooser answers the Choose call, for candidates that a client measures in its own process. If
// no stored verdict suffices, the first caller of a key gets a lease: the daemon runs the tune, and
// that caller does the measuring over its stream. Other callers of the key wait for the verdict.
//
// Thread-safe.
class Chooser {
 public:
  // The arguments, and what `parts` refers to, must outlive it.
  Chooser(const Resolver::Parts& parts, CheckResults& checks, TuneDispatcher& dispatcher,
          Scheduler& scheduler, Seconds lease_timeout, const Event& stopping)
      : parts_(parts),
        checks_(checks),
        dispatcher_(dispatcher),
        scheduler_(scheduler),
        lease_timeout_(lease_timeout),
        stopping_(stopping) {}

  // Blocks until there is an answer, and does not use the stream after that. An offer without
  // candidates only looks, and fails with kNotFound if nothing is stored.
  StatusOr<v1::Answer> Choose(const v1::Offer& offer, const Caller& caller, ChooseStream stream);

 private:
  StatusOr<Resolution> FindOrTune(const CheckedQuery& query, const v1::Offer& offer,
                                  const Caller& caller, ChooseStream stream);
  Status TuneUnderLease(const CheckedQuery& query, const v1::Offer& offer,
                        const storage::VerdictPtr& before, const Caller& caller,
                        ChooseStream stream);

  const Resolver::Parts parts_;
  CheckResults& checks_;
  TuneDispatcher& dispatcher_;
  Scheduler& scheduler_;
  const Seconds lease_timeout_;
  const Event& stopping_;
};

}  // namespace hone::server
