// The choice between a library's own kernel, the rival, and Hone's. Only a process that has the
// library can time the two, so it offers them to Choose.
#pragma once

#include <span>

#include "hone/v1/route.pb.h"

namespace hone {

inline constexpr const char* kRivalName = "rival";  // It is the default.
inline constexpr const char* kHoneName = "hone";

inline bool IsDecision(v1::Standing standing) {
  return standing == v1::STANDING_RIVAL || standing == v1::STANDING_HONE;
}

// From the contest's verdict. A tie goes to Hone, whose launches cost the host less.
v1::RouteResponse DecisionOf(const v1::Verdict& verdict);

// Whether it is no slower on the device than the default, which stands in for the rival: as its
// tune found, or on other sizes than the tune's, as is expected.
bool MatchesDefault(const v1::Answer& answer);

// By that alone, where nothing may be measured. It takes the answers for all of a call's problems.
v1::RouteResponse DecisionWithoutContest(std::span<const v1::Answer> answers);

}  // namespace hone
