#include "base/numbers.h"

#include <absl/time/time.h>

#include <charconv>
#include <string>

namespace hone {

StatusOr<int64_t> ParseCount(std::string_view text) {
  int64_t value = 0;
  const char* const last = text.data() + text.size();
  const auto [end, error] = std::from_chars(text.data(), last, value);
  if (error == std::errc::invalid_argument || end != last) {
    return BadInput("'{}' is not a whole number", text);
  }
  if (text.starts_with('-')) return BadInput("{} is negative", text);
  if (error != std::errc()) return BadInput("{} overflows 64 bits", text);
  return value;
}

StatusOr<Seconds> ParseDuration(std::string_view text) {
  const std::string spelled(text);
  absl::Duration duration;
  if ((!absl::ParseDuration(spelled, &duration) &&
       !absl::ParseDuration(spelled + "s", &duration)) ||
      duration <= absl::ZeroDuration() || duration > absl::Hours(24 * 365)) {
    return BadInput("'{}' is not a time between zero and a year, such as 500ms, 2s or 5m", text);
  }
  return Seconds(absl::ToDoubleSeconds(duration));
}

}  // namespace hone
