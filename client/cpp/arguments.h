// What the types of a C++ function's arguments and result say about saving and comparing them.
#pragma once

#include <any>

#include "client/cpp/entrants.h"
#include "client/cpp/key.h"

// CUDA's own names.
struct CUstream_st;
struct __half;         // NOLINT
struct __nv_bfloat16;  // NOLINT

namespace hone {

// Elements in a GPU's memory. A function that takes one is timed on the GPU.
template <typename T>
struct GpuSpan {
  T* data = nullptr;
  size_t size = 0;

  // NOLINTNEXTLINE: it converts as a pointer does.
  operator GpuSpan<const T>() const { return {data, size}; }
};

template <typename T>
constexpr v1::DType DTypeOf() {
  using Plain = std::remove_cv_t<T>;
  if (std::is_same_v<Plain, __half>) return v1::DTYPE_F16;
  if (std::is_same_v<Plain, __nv_bfloat16>) return v1::DTYPE_BF16;
  if (std::is_same_v<Plain, float>) return v1::DTYPE_F32;
  return std::is_same_v<Plain, double> ? v1::DTYPE_F64 : v1::DTYPE_UNSPECIFIED;
}

template <typename T, size_t kExtent>
Buffer BufferOf(std::span<T, kExtent> span) {
  static_assert(std::is_trivially_copyable_v<T>, "elements are saved and compared as bytes");
  return {const_cast<std::remove_cv_t<T>*>(span.data()), static_cast<int64_t>(span.size_bytes()),
          DTypeOf<T>()};
}

template <typename T>
Buffer BufferOf(GpuSpan<T> span) {
  return {const_cast<std::remove_cv_t<T>*>(span.data), static_cast<int64_t>(span.size * sizeof(T)),
          DTypeOf<T>(), true};
}

namespace internal {

template <typename T>
inline constexpr bool kIsGpuSpan = false;
template <typename T>
inline constexpr bool kIsGpuSpan<GpuSpan<T>> = true;

template <typename T>
inline constexpr bool kIsWritableView = false;
template <typename T>
inline constexpr bool kIsWritableView<GpuSpan<T>> = !std::is_const_v<T>;
template <typename T, size_t kExtent>
inline constexpr bool kIsWritableView<std::span<T, kExtent>> = !std::is_const_v<T>;

// Saved as a buffer.
template <typename Arg>
concept WritableView = kIsWritableView<std::remove_cvref_t<Arg>>;

template <typename Arg>
concept WritableReference = std::is_lvalue_reference_v<Arg> &&
                            !std::is_const_v<std::remove_reference_t<Arg>> && !WritableView<Arg>;

// Saved by copying and assigning.
template <typename Arg>
concept CopyableReference = WritableReference<Arg> && std::copyable<std::remove_reference_t<Arg>>;

template <typename Arg, typename Pointee = std::remove_pointer_t<std::remove_cvref_t<Arg>>>
concept WritablePointer =
    std::is_pointer_v<std::remove_cvref_t<Arg>> && !std::is_const_v<Pointee> &&
    !std::is_function_v<Pointee> && !std::is_same_v<Pointee, CUstream_st>;

// It may be written, and its type does not say how to save it.
template <typename Arg>
concept Opaque = WritablePointer<Arg> || (WritableReference<Arg> && !CopyableReference<Arg>);

template <typename Arg>
struct Backup {
  explicit Backup(Arg&) {}
  void Restore(Arg&) const {}
};

template <CopyableReference Arg>
struct Backup<Arg> {
  explicit Backup(std::remove_reference_t<Arg> value) : copy(std::move(value)) {}
  void Restore(Arg value) const { value = copy; }

  std::remove_reference_t<Arg> copy;
};

// Turns the values that runs leave into Results.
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
    } else if constexpr (std::ranges::range<T>) {
      for (const auto& part : value) Add(part);
    } else if constexpr (TupleLike<T>) {
      std::apply([&](const auto&... parts) { (Add(parts), ...); }, value);
    } else if constexpr (std::is_integral_v<T> || std::is_enum_v<T>) {
      results_.form += fmt::format("{} ", static_cast<int64_t>(value));
    } else if constexpr (std::equality_comparable<T> && std::copyable<T> && !std::is_pointer_v<T>) {
      if (next_ == firsts_.size()) firsts_.emplace_back(value);
      const T* const first = std::any_cast<T>(&firsts_[next_++]);
      results_.form += first != nullptr && *first == value ? "a value " : "another value ";
    }
  }

  Results Take() {
    next_ = 0;
    return std::exchange(results_, {});
  }

 private:
  Results results_;
  std::vector<std::any> firsts_;  // The reference's values of types that only == can compare.
  size_t next_ = 0;
};

}  // namespace internal
}  // namespace hone
