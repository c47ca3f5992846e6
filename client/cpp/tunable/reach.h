// Finds out whether a copy of a C++ value can change what the original refers to.
//
// Trials run on copies of the candidates and of the arguments, which keeps them from the program's
// state unless a copy holds a reference or a pointer. A type does not tell that of a lambda or a
// struct, so this looks at the bytes, as a conservative garbage collector does.
#pragma once

#include <functional>
#include <memory>
#include <span>

#include "base/padding.h"

namespace hone {

// Marks a function that trials may repeat: it changes no global or capture that matters, and
// nothing through the references and pointers that it has captured.
template <typename Function>
struct Pure {
  explicit Pure(Function function) : function(std::move(function)) {}

  template <typename... Args>
  auto operator()(Args&&... args) const -> std::invoke_result_t<Function&, Args...> {
    return std::invoke(function, std::forward<Args>(args)...);
  }

  mutable Function function;  // As in std::function.
};

namespace internal {

// Whether both hold, in the same place, an address of writable memory or of a GPU's. Where they
// differ, each has memory of its own. It reads /proc/self/maps.
bool ShareAnAddress(std::span<const std::byte> one, std::span<const std::byte> other);

template <std::copy_constructible T>
bool ReachesOut(const T& value) {
  if constexpr (std::is_empty_v<T> || alignof(T) < alignof(void*)) {
    return false;
  } else {
    const auto shares_with = [&]<typename Copy>(std::type_identity<Copy>) {
      const auto copy = std::make_unique<Copy>(value);  // It may be too large for the stack.
      return ShareAnAddress(std::as_bytes(std::span(std::addressof(value), 1)),
                            std::as_bytes(std::span(copy.get(), 1)));
    };
    // Padding can hold a stale address. Clearing it costs the compiler a statement for each gap.
    if constexpr (std::is_trivially_copyable_v<T> && sizeof(T) <= 4096) {
      return shares_with(std::type_identity<ZeroPadded<T>>());
    } else {
      return shares_with(std::type_identity<T>());
    }
  }
}

template <typename Function>
bool ReachesOut(const Pure<Function>&) {
  return false;
}

template <typename Function>
inline constexpr bool kIsPure = false;
template <typename Function>
inline constexpr bool kIsPure<Pure<Function>> = true;

// It hides what it holds.
template <typename Signature>
bool ReachesOut(const std::function<Signature>& function) {
  return function.template target<Signature*>() == nullptr;
}

}  // namespace internal
}  // namespace hone
