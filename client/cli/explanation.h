// A verdict and its trials, as tune and explain show them.
#pragma once

#include "client/cli/output.h"

namespace hone::cli {

// The first `count` trials, and the default's.
void PrintTrials(const v1::ExplainResponse& explained, size_t count);

void PrintExplanation(const v1::ExplainResponse& explained);
Json ExplanationJson(const v1::ExplainResponse& explained);

}  // namespace hone::cli
