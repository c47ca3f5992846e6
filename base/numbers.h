#pragma once

#include <chrono>
#include <cstdint>
#include <string_view>

#include "base/status.h"

namespace hone {

using Clock = std::chrono::steady_clock;
using Seconds = std::chrono::duration<double>;

constexpr int64_t CeilDiv(int64_t a, int64_t b) { return a / b + (a % b != 0 ? 1 : 0); }
constexpr int64_t RoundUp(int64_t a, int64_t b) { return CeilDiv(a, b) * b; }

// A whole number that is zero or more, in decimal.
StatusOr<int64_t> ParseCount(std::string_view text);

// A positive time such as "500ms", "2s" or "1m30s". A bare number is seconds.
StatusOr<Seconds> ParseDuration(std::string_view text);

}  // namespace hone
