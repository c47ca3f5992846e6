// Why a property test may go without a strategy. Any other reason fails the test, so that a family
// cannot pass by refusing what it gets wrong.
#pragma once

#include <set>

#include "tuning/family/registry.h"

namespace hone::test {

// Whether the instance can run a strategy with drawn parameters. If not, it adds the reason, which
// must be a known one.
bool Accepts(const ProblemInstance& instance, const v1::Strategy& strategy,
             std::set<std::string>& reasons);

// Whether one of the reasons is true of the problem itself, so that no parameters can avoid it.
bool IsExcused(const ProblemInstance& instance, const std::set<std::string>& reasons);

// The instance's space, in its order. A family may offer in vain only a vendor library's
// strategies.
std::vector<v1::Strategy> OfferedStrategies(const ProblemInstance& instance);

}  // namespace hone::test
