#pragma once

#include <type_traits>

namespace hone {

// A copy whose padding is zero, if the compiler can tell where that is.
template <typename T>
  requires std::is_trivially_copyable_v<T>
union ZeroPadded {
  explicit ZeroPadded(const T& given) : value(given) {
#if __has_builtin(__builtin_clear_padding)
    // Outside a union, GCC 12 clears the wrong bytes after an array of structs (GCC bug 115527).
    __builtin_clear_padding(this);
#endif
  }

  T value;
};

}  // namespace hone
