#include "config/values.h"

#include <absl/strings/ascii.h>
#include <absl/strings/escaping.h>
#include <absl/strings/match.h>
#include <absl/strings/numbers.h>
#include <absl/strings/str_split.h>
#include <absl/strings/strip.h>
#include <fmt/format.h>

#include <algorithm>
#include <array>

#include "base/unix_socket.h"
#include "tuning/verdict/select.h"

namespace hone::setting {
namespace {

StatusOr<std::string> WordOrPath(const Value& value,
                                 std::initializer_list<std::string_view> words) {
  if (value.text.empty()) return BadInput("it is empty");
  if (value.text.find('\0') != std::string_view::npos)
    return BadInput("a path cannot hold a zero byte");
  if (std::ranges::count(words, value.text) > 0) return std::string(value.text);
  if (value.text == "~" || value.text.starts_with("~/"))
    return BadInput("only a shell expands ~, so write out the home in '{}'", value.text);
  return (value.base / value.text).lexically_normal().string();
}

}  // namespace

StatusOr<size_t> PlaceAmong(const Value& value, std::span<const std::string_view> words) {
  const auto found = std::ranges::find(words, absl::AsciiStrToLower(std::string(value.text)));
  if (found != words.end()) return found - words.begin();
  return BadInput("'{}' is not one of {}", value.text, fmt::join(words, ", "));
}

StatusOr<Seconds> Duration(const Value& value) { return ParseDuration(value.text); }
StatusOr<std::string> Path(const Value& value) { return WordOrPath(value, {}); }
StatusOr<std::string> Destination(const Value& value) {
  return WordOrPath(value, {"stderr", "stdout"});
}
StatusOr<std::string> Location(const Value& value) {
  return WordOrPath(value, {"local", "target", "global"});
}

StatusOr<bool> Boolean(const Value& value) {
  HONE_ASSIGN_OR_RETURN(
      const size_t place,
      PlaceAmong(value, std::to_array<std::string_view>({"0", "1", "false", "true"})));
  return place % 2 == 1;
}

StatusOr<std::string> Secret(const Value& value) {
  if (std::ranges::any_of(value.text, absl::ascii_iscntrl))
    return BadInput("it has a control character");
  return std::string(value.text);
}

StatusOr<std::vector<std::string>> Paths(const Value& value) {
  std::vector<std::string> paths = absl::StrSplit(std::string(value.text), ':', absl::SkipEmpty());
  for (std::string& path : paths) {
    HONE_ASSIGN_OR_RETURN(path, Path({path, value.base}));
  }
  return paths;
}

StatusOr<std::string> Text(const Value& value) {
  if (value.text.size() > 256 || !std::ranges::all_of(value.text, absl::ascii_isprint))
    return BadInput("it must be at most 256 printable ASCII characters");
  return std::string(value.text);
}

// The API's strings must be UTF-8, and the environment's need not be.
StatusOr<std::string> Name(const Value& value) {
  const std::string name(value.text);
  return std::ranges::all_of(name, absl::ascii_isprint) ? name : absl::CHexEscape(name);
}

StatusOr<double> Share(const Value& value) {
  double share = 0;
  if (absl::SimpleAtod(std::string(value.text), &share) && share > 0 && share <= 1) return share;
  return BadInput("'{}' is not a number above 0 and at most 1", value.text);
}

StatusOr<int64_t> CountBetween(const Value& value, int64_t least, int64_t most) {
  HONE_ASSIGN_OR_RETURN(const int64_t count, ParseCount(value.text));
  if (count < least || count > most)
    return BadInput("{} is not between {} and {}", count, least, most);
  return count;
}

StatusOr<std::string> Address(const Value& value) {
  if (const auto socket = UnixSocketPath(value.text)) {
    HONE_ASSIGN_OR_RETURN(const std::string path, Path({socket->native(), value.base}));
    return "unix:" + path;
  }
  const size_t colon = value.text.rfind(':');
  if (colon == 0 || colon == std::string_view::npos ||
      !Count<65535>({value.text.substr(colon + 1), value.base}).ok()) {
    return BadInput("'{}' is neither unix:PATH nor HOST:PORT", value.text);
  }
  return std::string(value.text);
}

StatusOr<std::string> TcpAddress(const Value& value) {
  return UnixSocketPath(value.text) ? BadInput("it must be HOST:PORT") : Address(value);
}

StatusOr<int64_t> Bytes(const Value& value) {
  absl::string_view number(value.text.data(), value.text.size());
  int shift = 0;
  for (const auto& [unit, bits] : {std::pair("KiB", 10), {"MiB", 20}, {"GiB", 30}}) {
    if (shift == 0 && absl::ConsumeSuffix(&number, unit)) shift = bits;
  }
  const int64_t count = ParseCount(std::string(absl::StripAsciiWhitespace(number))).value_or(0);
  if (count > 0 && count <= int64_t{1} << (50 - shift)) return count << shift;
  return BadInput("'{}' is not a size above zero, in bytes or such as 512MiB or 1GiB", value.text);
}

StatusOr<std::string> Card(const Value& value) {
  if ((!value.text.empty() && GpuIdIn(std::string(value.text)) == value.text) ||
      ParseCount(value.text).ok())
    return Text(value);
  return BadInput("'{}' is neither a GPU's number nor its UUID", value.text);
}

StatusOr<std::vector<std::string>> Cards(const Value& value) {
  absl::string_view list(value.text.data(), value.text.size());
  if (absl::StartsWith(list, "[") && absl::ConsumeSuffix(&list, "]")) list.remove_prefix(1);
  std::vector<std::string> cards = absl::StrSplit(list, absl::ByAnyChar(", "), absl::SkipEmpty());
  if (cards.empty()) return BadInput("the list of GPUs is empty");
  for (const std::string& card : cards) HONE_RETURN_IF_ERROR(Card({card, value.base}).status());
  return cards;
}

}  // namespace hone::setting
