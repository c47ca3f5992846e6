#pragma once

#include "server/live/profiles.h"
#include "server/resolve/resolver.h"

namespace hone {

// Takes real calls into the profiles, and has the resolver act on their trends. Thread-safe.
class CallObserver {
 public:
  // Both must outlive it.
  CallObserver(Resolver& resolver, Profiles& profiles) : resolver_(resolver), profiles_(profiles) {}

  // An observation whose definition the daemon no longer has is dropped. After any other error, the
  // rest are still taken.
  Status Observe(const v1::ObserveRequest& request, const User& user);

  void Take(const CheckedQuery& query, const Calls& calls);

 private:
  Status Observe(const v1::Observation& observation, const User& user);

  Resolver& resolver_;
  Profiles& profiles_;
};

}  // namespace hone
