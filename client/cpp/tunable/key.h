// Keys for a caller's own candidates: what decides which of them is fastest.
#pragma once

#include <fmt/format.h>

#include <concepts>
#include <functional>
#include <map>
#include <ranges>
#include <string>
#include <tuple>

#include "tuning/problem/anchor.h"

namespace hone {

namespace internal {

// A hash of the sizes that this thread has anchored since it was last taken. They are what a key
// generator has left out of its key.
inline thread_local uint64_t anchored = 0;

}  // namespace internal

// Rounds a size up, so that similar sizes share a key: to a power of two, or at another level to a
// power of its base.
template <std::integral Size>
int64_t anchor(Size size, v1::Level level = v1::LEVEL_BALANCED) {
  internal::anchored = (internal::anchored * 0x9e3779b97f4a7c15) + static_cast<uint64_t>(size) + 1;
  return Anchor(static_cast<int64_t>(size), level);
}

namespace internal {

template <typename T>
concept TextLike = std::convertible_to<const T&, std::string_view>;

template <typename T>
concept TupleLike = !std::ranges::range<T> && requires { std::tuple_size<T>::value; };

template <typename Given>
constexpr bool IsKey() {
  using T = std::remove_cvref_t<Given>;
  if constexpr (std::is_arithmetic_v<T> || std::is_enum_v<T>) {
    return true;
  } else if constexpr (std::ranges::range<T> && !TextLike<T>) {
    return IsKey<std::ranges::range_value_t<T>>();
  } else if constexpr (TupleLike<T>) {
    return []<size_t... kIndex>(std::index_sequence<kIndex...>) {
      return (IsKey<std::tuple_element_t<kIndex, T>>() && ...);
    }(std::make_index_sequence<std::tuple_size_v<T>>());
  } else {
    return TextLike<T>;
  }
}

// Different keys of one type give different texts.
template <typename T>
void AppendKey(fmt::memory_buffer& text, const T& key) {
  const auto append_part = [&](const auto& part) {
    if (text[text.size() - 1] != '(') text.push_back(',');
    AppendKey(text, part);
  };
  if constexpr (std::is_integral_v<T> || std::is_enum_v<T>) {
    const fmt::format_int digits(static_cast<int64_t>(key));
    text.append(digits.data(), digits.data() + digits.size());
  } else if constexpr (std::is_floating_point_v<T>) {
    fmt::format_to(std::back_inserter(text), "{}", key);
  } else if constexpr (TextLike<T>) {
    fmt::format_to(std::back_inserter(text), "{:?}", std::string_view(key));
  } else {
    text.push_back('(');
    if constexpr (TupleLike<T>) {
      std::apply([&](const auto&... parts) { (append_part(parts), ...); }, key);
    } else {
      for (const auto& part : key) append_part(part);
    }
    text.push_back(')');
  }
}

// A tuple gives key0, key1 and so on, which lets the daemon tell which keys are near each other.
template <typename T>
std::map<std::string, std::string> AttributesOf(const T& key) {
  std::map<std::string, std::string> attributes;
  const auto add = [&](const auto& part) {
    fmt::memory_buffer text;
    AppendKey(text, part);
    attributes.emplace(TupleLike<T> ? fmt::format("key{}", attributes.size()) : "key",
                       fmt::to_string(text));
  };
  if constexpr (TupleLike<T>) {
    std::apply([&](const auto&... parts) { (add(parts), ...); }, key);
  } else {
    add(key);
  }
  return attributes;
}

}  // namespace internal

// The compiler names the concept that is not met, so each says what is wrong. An address is no key:
// it means nothing to another process.
template <typename T>
concept NumberEnumOrStringOrTupleOrRangeOfThem = internal::IsKey<T>();

template <typename Generator, typename... Inputs>
concept TakesTheCandidatesInputs = std::invocable<Generator&, Inputs&...>;

template <typename Generator, typename... Inputs>
concept KeyGenerator =
    TakesTheCandidatesInputs<Generator, Inputs...> &&
    NumberEnumOrStringOrTupleOrRangeOfThem<std::invoke_result_t<Generator&, Inputs&...>>;

}  // namespace hone
