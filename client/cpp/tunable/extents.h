// How large a C++ function's arguments are, and where they lie. A winner's being right may depend
// on both.
#pragma once

#include <cstring>

#include "client/cpp/tunable/arguments.h"

namespace hone::internal {

// Elements of one container. It has no bytes if they do not lie side by side.
struct Row {
  size_t length = 0;
  uintptr_t address = 0;
  size_t bytes = 0;
};

inline void Mix(uint64_t& digest, uint64_t number) {
  digest = std::rotl(digest * 0x9e3779b97f4a7c15, 29) + number + 1;
}

template <typename T>
Row RowAt(const T* elements, size_t length) {
  return {length, reinterpret_cast<uintptr_t>(elements), length * sizeof(T)};
}

template <typename T>
constexpr bool MayHaveRows() {
  if constexpr (TupleLike<T>) {
    return []<size_t... kIndex>(std::index_sequence<kIndex...>) {
      return (MayHaveRows<std::remove_cvref_t<std::tuple_element_t<kIndex, T>>>() || ...);
    }(std::make_index_sequence<std::tuple_size_v<T>>());
  } else {
    return kIsGpuSpan<T> || std::ranges::sized_range<const T> ||
           (std::is_class_v<T> && !std::is_trivially_copyable_v<T>);
  }
}

inline constexpr uintptr_t kLeastAddress = 1 << 16;

// A type does not list its members, but a vector shows as three rising addresses.
template <typename T>
void ForEachVectorIn(const T& object, const auto& visit) {
  constexpr uintptr_t kMostBytes = uintptr_t{1} << 40;
  const auto* const bytes = reinterpret_cast<const std::byte*>(std::addressof(object));
  std::array<uintptr_t, 3> words{};
  for (size_t at = 0; at + sizeof words <= sizeof(T); at += sizeof(uintptr_t)) {
    std::memcpy(words.data(), bytes + at, sizeof words);
    const auto [begin, end, limit] = words;
    if (begin < kLeastAddress || begin > end || end > limit || limit - begin >= kMostBytes)
      continue;
    visit(Row{end - begin, begin, end - begin});
    at += sizeof words - sizeof(uintptr_t);
  }
}

// At any depth. With kNodes, each element of a list or a map is also a row of its own.
template <bool kNodes, typename T>
void ForEachRow(const T& value, const auto& visit) {
  if constexpr (kIsGpuSpan<T>) {
    visit(RowAt(value.data, value.size));
  } else if constexpr (std::ranges::sized_range<const T>) {
    using Element = std::ranges::range_value_t<const T>;
    constexpr bool kHasNodes =
        kNodes && !SideBySide<T> && std::is_reference_v<std::ranges::range_reference_t<const T>>;
    if constexpr (SideBySide<T>) {
      visit(RowAt(std::ranges::data(value), std::ranges::size(value)));
    } else {
      visit(Row{static_cast<size_t>(std::ranges::size(value))});
    }
    if constexpr (kHasNodes || (MayHaveRows<Element>() && !std::is_same_v<Element, T>)) {
      for (const auto& element : value) {
        if constexpr (kHasNodes) visit(RowAt(std::addressof(element), 1));
        ForEachRow<kNodes>(element, visit);
      }
    }
  } else if constexpr (TupleLike<T>) {
    std::apply([&](const auto&... parts) { (ForEachRow<kNodes>(parts, visit), ...); }, value);
  } else if constexpr (MayHaveRows<T>()) {
    ForEachVectorIn(value, visit);
  }
}

inline constexpr size_t kLongestShape = 64;  // In bytes. What is longer is data.
inline constexpr size_t kLargestStruct = 4096;

// The same in every process, since it does not depend on where things lie.
uint64_t DigestOfBytes(std::span<const std::byte> object);

// Of the elements of what looks like a vector.
uint64_t DigestIfShort(Row guessed);

// Of the characters of what look like strings, where those lie outside of the object.
uint64_t DigestOfTextsIn(std::span<const std::byte> object);

bool IsOnHost(const void* address);

template <bool kIsWritten, typename T>
uint64_t DigestOfNumbers(const T& value);

// As in a warm-up. A Watch sees to rows of numbers.
template <typename T>
bool IsFlatText(const T& range) {
  using Element = std::ranges::range_value_t<const T>;
  constexpr bool kIsText = std::is_same_v<Element, char> || std::is_same_v<Element, std::string> ||
                           std::is_same_v<Element, std::string_view>;
  if constexpr (kIsText && std::ranges::forward_range<const T> && !Tensor<T>) {
    return std::ranges::adjacent_find(range, std::not_equal_to()) == std::ranges::end(range);
  } else {
    return false;
  }
}

// Floats are data, and so is whatever is long or written.
template <bool kIsWritten, typename T>
uint64_t DigestOfElements(const T& range) {
  using Element = std::ranges::range_value_t<const T>;
  constexpr size_t kMost = sizeof(Element) == 1 ? kLongestShape : 16;
  uint64_t digest = 0;
  if constexpr (!kIsWritten && std::ranges::sized_range<const T> &&
                DTypeOf<Element>() == v1::DTYPE_UNSPECIFIED && !std::is_same_v<Element, T>) {
    if (static_cast<size_t>(std::ranges::size(range)) > kMost) return 0;
    for (const Element& element : range) Mix(digest, DigestOfNumbers<false>(element));
  }
  return digest;
}

// Of what may be a size or a mode: numbers, functions, a struct's members, and short ranges.
template <bool kIsWritten, typename T>
uint64_t DigestOfNumbers(const T& value) {
  constexpr bool kPointsToData = std::is_pointer_v<T> && !std::is_same_v<T, const char*> &&
                                 !std::is_function_v<std::remove_pointer_t<T>>;
  const auto head_of = [](const auto& object) {
    const auto* const bytes = reinterpret_cast<const std::byte*>(std::addressof(object));
    return std::span(bytes, std::min(sizeof object, kLargestStruct));
  };
  uint64_t digest = 0;
  if constexpr (std::is_integral_v<T>) {
    digest = static_cast<uint64_t>(+value);
  } else if constexpr (std::is_function_v<T>) {
    digest = DigestOfBytes(head_of(&value));
  } else if constexpr (std::ranges::range<const T>) {
    digest = DigestOfElements<kIsWritten>(value) + IsFlatText(value);
  } else if constexpr (TupleLike<T>) {
    const auto add = [&](const auto& part) { Mix(digest, DigestOfNumbers<kIsWritten>(part)); };
    std::apply([&](const auto&... parts) { (add(parts), ...); }, value);
  } else if constexpr (std::is_empty_v<T> || kIsGpuSpan<T> || kPointsToData) {
    digest = 0;
  } else if constexpr (std::is_trivially_copyable_v<T> && std::copy_constructible<T> &&
                       sizeof(T) <= kLargestStruct) {
    digest = DigestOfBytes(head_of(ZeroPadded<T>(value)));
  } else {
    digest = DigestOfBytes(head_of(value));  // Stale padding costs a needless check at worst.
    if constexpr (MayHaveRows<T>()) {
      ForEachVectorIn(value, [&](Row row) { Mix(digest, DigestIfShort(row)); });
      Mix(digest, DigestOfTextsIn(head_of(value)));
    }
  }
  return digest;
}

// A smart pointer or a std::ref. Unlike a bare pointer, it does not lead to an array.
template <typename T>
concept HandleOfObject = !kIsGpuSpan<T> && std::is_class_v<typename Handle<T>::type> &&
                         requires { sizeof(typename Handle<T>::type); };

// A digest of an argument's numbers, and of the lengths of its rows.
template <typename Arg>
uint64_t SizesOf(const std::remove_reference_t<Arg>& argument) {
  if constexpr (HandleOfObject<std::remove_cvref_t<Arg>>) {
    using Object = typename Handle<std::remove_cvref_t<Arg>>::type;
    const Object* object = nullptr;
    if constexpr (requires { *argument; }) {
      object = argument.get();
    } else {
      object = std::addressof(argument.get());
    }
    return IsOnHost(object) ? SizesOf<Object&>(*object) + 1 : 0;
  } else {
    constexpr bool kIsWritten = WritableReference<Arg> || WritableView<Arg>;
    uint64_t digest = DigestOfNumbers<kIsWritten>(argument);
    ForEachRow<false>(argument, [&](Row row) { Mix(digest, row.length); });
    return digest;
  }
}

template <typename Arg>
void AppendSize(fmt::memory_buffer& text, const std::remove_reference_t<Arg>& argument) {
  using T = std::remove_cvref_t<Arg>;
  if constexpr (std::is_arithmetic_v<T> || std::is_enum_v<T>) {
    AppendKey(text, std::array{argument});
  } else {
    AppendKey(text, std::array{SizesOf<Arg>(argument)});
  }
}

// A range's elements, what a pointer points to first, or else the argument itself.
template <typename T>
Row ExtentOf(const T& argument) {
  if constexpr (kIsGpuSpan<T>) {
    return RowAt(argument.data, argument.size);
  } else if constexpr (std::is_pointer_v<T>) {
    return {1, reinterpret_cast<uintptr_t>(argument), argument != nullptr ? 1U : 0U};
  } else {
    if constexpr (SideBySide<T>) {
      if (!std::ranges::empty(argument))
        return RowAt(std::ranges::data(argument), std::ranges::size(argument));
    }
    return RowAt(std::addressof(argument), 1);
  }
}

struct Overlap {
  int64_t holder;    // The position of an argument,
  int64_t row;       // and of one of its rows, after the argument's own extent.
  int64_t other;     // The position of an argument that shares memory with that row,
  int64_t distance;  // and how far into the row it begins.
};

// It looks into an argument's rows only if another could point there, and one of them be written.
template <typename... Args>
void ForEachOverlap(const auto& visit, const std::remove_reference_t<Args>&... args) {
  constexpr bool kLooksDeep =
      ((WritableReference<Args> || WritableView<Args> || WritablePointer<Args>) || ...) &&
      (int{!std::is_arithmetic_v<Args> && !std::is_enum_v<Args>} + ... + 0) > 1;
  const std::array<Row, sizeof...(Args)> extents = {ExtentOf(args)...};
  int64_t holder = 0;
  [[maybe_unused]] const auto look_into = [&]<typename T>(const T& argument) {
    int64_t row = 0;
    const auto compare = [&](Row held) {
      for (int64_t other = 0; other < std::ssize(extents); ++other) {
        const Row& extent = extents[other];
        const uintptr_t distance = extent.address - held.address;
        if (other != holder && held.bytes != 0 &&
            (distance < held.bytes || -distance < extent.bytes))
          visit(Overlap{holder, row, other, static_cast<int64_t>(distance)});
      }
      ++row;
    };
    compare(extents[holder]);
    if constexpr (kLooksDeep && !Tensor<T>) ForEachRow<true>(argument, compare);
    ++holder;
  };
  (look_into(args), ...);
}

}  // namespace hone::internal
