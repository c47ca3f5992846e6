#pragma once

#include <algorithm>

#include "base/numbers.h"

namespace hone::server {

// The time that tunes which nobody waits for may take from a busy card. It begins full, so a new
// job is tuned briskly. After that it grows only by a share of the time that passes, and by what
// the tunes have gained. Not thread-safe.
class Allowance {
 public:
  struct Terms {
    double share;
    Seconds most{2};  // A thirtieth of a job's first minute.
  };

  Allowance(const Terms& terms, Clock::time_point now)
      : terms_(terms), left_(terms.most), updated_(now) {}

  void Earn(Seconds time, Clock::time_point now) {
    left_ = std::min(Left(now) + time, terms_.most);
    updated_ = now;
  }
  void Spend(Seconds time, Clock::time_point now) { Earn(-time, now); }
  void Refill(Clock::time_point now) { Earn(terms_.most - Left(now), now); }

  bool MayBegin(Clock::time_point now) const { return Left(now) > Seconds(); }

  // A tune may run into debt, because stopping it costs its whole set-up again.
  bool MayGoOn(Clock::time_point now) const { return Left(now) > -terms_.most / 2; }

 private:
  Seconds Left(Clock::time_point now) const {
    return std::min(left_ + terms_.share * Seconds(now - updated_), terms_.most);
  }

  Terms terms_;
  Seconds left_;
  Clock::time_point updated_;
};

}  // namespace hone::server
