#pragma once

#include "server/live/profiles.h"
#include "server/resolve/query_checker.h"
#include "server/resolve/tune_dispatcher.h"

namespace hone::server {

// Takes real calls into the profiles, and orders background tunes when their trends call for one.
// A hot problem that runs on another key's verdict gets its own. If a winner's time drifts, the
// finalists race again. Thread-safe.
class CallObserver {
 public:
  // The arguments must outlive it.
  CallObserver(const QueryChecker& checker, const VerdictFinder& finder, TuneDispatcher& dispatcher,
               Profiles& profiles)
      : checker_(checker), finder_(finder), dispatcher_(dispatcher), profiles_(profiles) {}

  // An observation whose definition the daemon no longer has is dropped. After any other error, the
  // rest are still taken.
  Status Observe(const v1::ObserveRequest& request, const User& user);

  void Take(const CheckedQuery& query, const Calls& calls);

 private:
  Status Observe(const v1::Observation& observation, const User& user);

  // These do nothing if the answer must not change.
  Status TuneIfBorrowed(const CheckedQuery& query);
  Status RaceFinalists(const CheckedQuery& query, const v1::Strategy& slowed);

  const QueryChecker& checker_;
  const VerdictFinder& finder_;
  TuneDispatcher& dispatcher_;
  Profiles& profiles_;
};

}  // namespace hone::server
