#pragma once

#include <algorithm>
#include <any>
#include <map>

#include "client/cpp/tunable/arguments.h"

namespace hone::internal {

// A map or a set whose order depends on its history, and whose keys surely have one.
template <typename T>
concept Hashed = requires {
  typename T::hasher;
} && (std::is_scalar_v<typename T::key_type> || std::same_as<typename T::key_type, std::string>);

template <typename T>
std::optional<Flag> FlagOf(const T& result) {
  if constexpr (std::is_integral_v<T>) {
    if (const auto value = static_cast<int64_t>(+result); value >= -1 && value <= 1)
      return Flag{static_cast<int>(value), std::is_same_v<T, bool>};
  }
  return std::nullopt;
}

// Turns the C++ values that runs leave into Results.
class Collector {
 public:
  // `value` must outlive the results.
  template <typename T>
  void Add(const T& value) {
    if constexpr (std::is_floating_point_v<T>) {
      results_.buffers.push_back(BufferOf(std::span(&value, 1)));
    } else if constexpr (kIsGpuSpan<T>) {
      results_.buffers.push_back(BufferOf(value));
    } else if constexpr (requires {
                           requires std::is_arithmetic_v<std::ranges::range_value_t<T>> &&
                                        std::ranges::contiguous_range<T>;
                         }) {
      results_.buffers.push_back(
          BufferOf(std::span(std::ranges::data(value), std::ranges::size(value))));
    } else if constexpr (Hashed<T>) {
      AddInOrder(value);
    } else if constexpr (std::ranges::range<T>) {
      results_.form += "( ";
      for (const auto& part : value) Add(part);
      results_.form += ") ";
    } else if constexpr (TupleLike<T>) {
      std::apply([&](const auto&... parts) { (Add(parts), ...); }, value);
    } else if constexpr (std::is_integral_v<T> || std::is_enum_v<T>) {
      results_.form += fmt::format("{} ", static_cast<int64_t>(value));
    } else if constexpr (std::equality_comparable<T> && std::copyable<T> && !std::is_pointer_v<T>) {
      results_.form += fmt::format("value{} ", NumberOf(value));
    } else {
      incomparable_ = true;
    }
  }

  StatusOr<Results> Take() {
    place_ = 0;
    Results results = std::exchange(results_, {});
    if (!std::exchange(incomparable_, false)) return results;
    return absl::FailedPreconditionError(
        "its result, or an argument that it may change, cannot be compared; give that type a "
        "copy and ==, or follow Rules with no tolerance");
  }

 private:
  template <Hashed T>
  void AddInOrder(const T& table) {
    std::multimap<typename T::key_type, const typename T::value_type*> entries;
    for (const auto& entry : table) {
      if constexpr (requires { typename T::mapped_type; }) {
        entries.emplace(entry.first, &entry);
      } else {
        entries.emplace(entry, &entry);
      }
    }
    results_.form += "( ";
    for (const auto& [key, entry] : entries) Add(*entry);
    results_.form += ") ";
  }

  // Equal values at one place get equal numbers.
  template <typename T>
  size_t NumberOf(const T& value) {
    if (place_ == seen_.size()) seen_.emplace_back();
    std::vector<std::any>& seen = seen_[place_++];
    const size_t number = std::ranges::find_if(seen,
                                               [&](const std::any& each) {
                                                 const T* const other = std::any_cast<T>(&each);
                                                 return other != nullptr && *other == value;
                                               }) -
                          seen.begin();
    if (number == seen.size()) seen.emplace_back(value);
    return number;
  }

  Results results_;
  bool incomparable_ = false;
  std::vector<std::vector<std::any>> seen_;  // Values that only == can compare, by their place.
  size_t place_ = 0;
};

}  // namespace hone::internal
