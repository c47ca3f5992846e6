// What `stats` and `top` both show.
#pragma once

#include "client/cli/output.h"
#include "client/cpp/connection/connection.h"

namespace hone::cli {

double HitRate(const auto& counted) {
  const int64_t calls = counted.hits() + counted.misses();
  return calls == 0 ? 0 : static_cast<double>(counted.hits()) / static_cast<double>(calls);
}

Json TotalsJson(const v1::GetStatsResponse& stats, const Connection& daemon);

}  // namespace hone::cli
