// What follows from a verdict alone.
#pragma once

#include "base/status.h"
#include "hone/v1/messages.pb.h"

namespace hone {

inline bool IsMarked(const v1::Verdict& verdict) {
  return verdict.incomplete() || verdict.provisional() || verdict.constrained();
}

// Text that sorts a key's verdicts as Origin describes, the one that prevails last. It is the same
// for all copies of a measurement, pinned or not, and has only digits and the letters a to f.
std::string Precedence(const v1::Verdict& verdict);

// Whether an unmarked verdict of this precedence should take that one's place. None takes a pin's.
bool Supersedes(const std::string& precedence, const v1::Verdict& verdict);

// `strategy` is as in PinRequest. An earlier pin is replaced.
StatusOr<v1::Verdict> Pinned(v1::Verdict verdict, const std::string& strategy,
                             const std::string& by);
v1::Verdict Unpinned(v1::Verdict verdict);

// Fills in what an answer says of the verdict, and of its ranked strategy that was chosen.
void Cite(const v1::Verdict& verdict, const v1::Ranked& chosen, v1::Answer& answer);

// Refuses what no daemon would have written.
Status CheckVerdict(const v1::Verdict& verdict);

// The error for a caller who cannot use a pinned strategy: no other may stand in for it.
Status PinRefused(const v1::Verdict& verdict, const Status& why);

}  // namespace hone
