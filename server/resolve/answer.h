// Choosing an answer for one caller. Pure; the plans' modules have no hashes yet.
#pragma once

#include "hone/v1/messages.pb.h"
#include "server/resolve/resolution.h"
#include "tuning/search/prediction.h"

namespace hone::server {

// The verdict's best strategy that the caller can launch on this problem, which may be another
// than the verdict's. On its own problem, a pin gives its strategy or an error.
StatusOr<v1::Answer> AnswerFromVerdict(const ProblemInstance& instance, const v1::Verdict& verdict,
                                       const v1::Constraints& constraints);

// The same. `head` is the record's; the rest is unpacked only if the winner will not do.
StatusOr<v1::Answer> AnswerFromRecord(const ProblemInstance& instance,
                                      const storage::Record& record, const v1::Verdict& head,
                                      const v1::Constraints& constraints);

// The same, for a resolution whose verdict may be inherited. Its winner must then still be there.
StatusOr<v1::Answer> AnswerFromResolution(const ProblemInstance& instance,
                                          const Resolution& resolution, const v1::Verdict& head,
                                          const v1::Constraints& constraints);

// The error for an inherited verdict whose strategy this version cannot serve.
Status InheritedRefused(const ProblemInstance& instance, const storage::Record& verdict,
                        const v1::Strategy& strategy, std::string_view why);

// Improves an answer that comes from another problem's verdict. A tile that fills the device at one
// size can leave half of it idle at another, so a finalist that the family expects to be clearly
// faster here takes its place.
v1::Answer Refitted(v1::Answer answer, const ProblemInstance& instance,
                    const storage::Record& record, const v1::Constraints& constraints);

// Fails if the caller cannot launch it on this problem.
StatusOr<v1::Answer> PredictedAnswer(const ProblemInstance& instance, const Prediction& prediction,
                                     const v1::Constraints& constraints);

// The default, or else the best guess that the caller can launch, and that any filter admits.
StatusOr<v1::Answer> DefaultAnswer(const ProblemInstance& instance,
                                   const v1::Constraints& constraints,
                                   const std::function<bool(const v1::Strategy&)>& admits = {});

}  // namespace hone::server
