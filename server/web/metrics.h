#pragma once

#include <string>

#include "hone/v1/messages.pb.h"

namespace hone::server {

// In Prometheus's text format. No label has a value that a client has chosen.
std::string MetricsText(const v1::GetStatsResponse& stats, const v1::GetActivityResponse& activity);

}  // namespace hone::server
