// Reads the kinds of value that settings have. Errors do not name the setting.
#pragma once

#include <filesystem>
#include <span>
#include <string>
#include <vector>

#include "base/numbers.h"

namespace hone::setting {

struct Value {
  std::string_view text;
  const std::filesystem::path& base;  // Where a relative path starts.
};

StatusOr<size_t> PlaceAmong(const Value& value, std::span<const std::string_view> words);
StatusOr<bool> Boolean(const Value& value);

StatusOr<int64_t> CountBetween(const Value& value, int64_t least, int64_t most);
template <int64_t kMost, int64_t kLeast = 1>
StatusOr<int64_t> Count(const Value& value) {
  return CountBetween(value, kLeast, kMost);
}
StatusOr<int64_t> Bytes(const Value& value);
StatusOr<double> Share(const Value& value);
StatusOr<Seconds> Duration(const Value& value);

StatusOr<std::string> Text(const Value& value);
StatusOr<std::string> Name(const Value& value);  // Any text; escaped unless it is printable ASCII.
StatusOr<std::string> Secret(const Value& value);  // No message repeats it.

StatusOr<std::string> Path(const Value& value);
StatusOr<std::vector<std::string>> Paths(const Value& value);
StatusOr<std::string> Destination(const Value& value);  // Of a log.
StatusOr<std::string> Location(const Value& value);     // Of the cache.
StatusOr<std::string> Address(const Value& value);
StatusOr<std::string> TcpAddress(const Value& value);

StatusOr<std::string> Card(const Value& value);
StatusOr<std::vector<std::string>> Cards(const Value& value);

}  // namespace hone::setting
