// Choosing an answer for one caller. Pure; the plans' modules have no hashes yet.
#pragma once

#include "hone/v1/messages.pb.h"
#include "tuning/registry.h"

namespace hone {

// The verdict's best strategy that the caller can launch.
StatusOr<v1::Answer> AnswerFromVerdict(const Subject& subject, const v1::Verdict& verdict,
                                       const v1::Constraints& constraints);

// The default, or else the best guess that the caller can launch.
StatusOr<v1::Answer> DefaultAnswer(const Subject& subject, const v1::Constraints& constraints);

// Whether a tune at this level has nothing to add to the verdict.
bool Satisfies(const v1::Verdict& verdict, v1::Level level);

}  // namespace hone
