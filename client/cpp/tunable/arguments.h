// What the types of a C++ function's arguments say about saving and copying them.
#pragma once

#include <array>
#include <bit>
#include <memory>
#include <typeinfo>
#include <utility>

#include "client/cpp/autotune/candidates.h"
#include "client/cpp/tunable/key.h"
#include "client/cpp/tunable/reach.h"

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
kernels::Buffer BufferOf(std::span<T, kExtent> span) {
  static_assert(std::is_trivially_copyable_v<T>, "elements are saved and compared as bytes");
  return {const_cast<std::remove_cv_t<T>*>(span.data()), static_cast<int64_t>(span.size_bytes()),
          DTypeOf<T>()};
}

template <typename T>
kernels::Buffer BufferOf(GpuSpan<T> span) {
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

// A container claims that it can be copied, whatever its elements.
template <typename T>
constexpr bool CanCopy() {
  if constexpr (std::ranges::range<T> && !std::ranges::view<T>) {
    using Element = std::ranges::range_value_t<T>;
    if constexpr (!std::is_same_v<Element, T>)
      return std::copy_constructible<T> && CanCopy<Element>();
  }
  return std::copy_constructible<T>;
}

// Saved by copying and assigning.
template <typename Arg, typename Plain = std::remove_reference_t<Arg>>
concept CopyableReference = WritableReference<Arg> && std::copyable<Plain> && CanCopy<Plain>();

template <typename Arg, typename Pointee = std::remove_pointer_t<std::remove_cvref_t<Arg>>>
concept WritablePointer =
    std::is_pointer_v<std::remove_cvref_t<Arg>> && !std::is_const_v<Pointee> &&
    !std::is_function_v<Pointee> && !std::is_same_v<Pointee, CUstream_st>;

// Through these, a copy reaches what the original does, and their types say whether it may write.
template <typename T>
struct Handle {};
template <typename T>
struct Handle<std::shared_ptr<T>> : std::type_identity<T> {};
template <typename T, typename Deleter>
struct Handle<std::unique_ptr<T, Deleter>> : std::type_identity<T> {};
template <typename T>
struct Handle<std::reference_wrapper<T>> : std::type_identity<T> {};
template <typename T>
struct Handle<GpuSpan<T>> : std::type_identity<const T> {};  // It is saved as a buffer.

// A class may only claim that it can be copied, as one with a vector of unique_ptr does.
template <typename Arg, typename Plain = std::remove_cvref_t<Arg>>
concept SurelyCopyable =
    !std::is_same_v<Arg, const Plain&> || std::is_trivially_copy_constructible_v<Plain>;

// Whether something may be written through it that its type does not say how to save.
template <typename Arg>
bool IsOpaque(const std::remove_reference_t<Arg>& argument) {
  using Plain = std::remove_cvref_t<Arg>;
  if constexpr (WritableReference<Arg> && std::is_polymorphic_v<Plain>) {
    if (typeid(argument) != typeid(Plain)) return true;  // A copy would have only a part of it.
  }
  if constexpr (WritablePointer<Arg> || (WritableReference<Arg> && !CopyableReference<Arg>)) {
    return true;
  } else if constexpr (requires { typename Handle<Plain>::type; }) {
    return !std::is_const_v<typename Handle<Plain>::type>;
  } else if constexpr (std::ranges::range<const Plain>) {
    using Element = std::ranges::range_value_t<const Plain>;
    if constexpr (std::is_arithmetic_v<Element> || std::is_same_v<Element, Plain>) {
      return false;
    } else {
      // Only a view that is itself an argument is saved. Elements are much alike, so one is asked.
      return WritableView<Element> || (std::ranges::begin(argument) != std::ranges::end(argument) &&
                                       IsOpaque<const Element&>(*std::ranges::begin(argument)));
    }
  } else if constexpr (std::is_class_v<Plain> && SurelyCopyable<Arg>) {
    return ReachesOut(argument);
  } else {
    return false;
  }
}

template <typename T>
inline constexpr bool kOwnsNumbers = false;
template <typename T>
inline constexpr bool kOwnsNumbers<std::vector<T>> =
    std::is_arithmetic_v<T> && !std::is_same_v<T, bool>;
template <typename T, size_t kSize>
inline constexpr bool kOwnsNumbers<std::array<T, kSize>> = std::is_arithmetic_v<T>;

template <typename T>
inline constexpr bool kIsView = kIsGpuSpan<T>;
template <typename T, size_t kExtent>
inline constexpr bool kIsView<std::span<T, kExtent>> = std::is_trivially_copyable_v<T>;

template <typename T>
concept SideBySide = std::ranges::contiguous_range<const T> && std::ranges::sized_range<const T>;

// Its elements lie side by side, and a copy can be given other values.
template <typename Arg>
concept Tensor = kIsView<std::remove_cvref_t<Arg>> || kOwnsNumbers<std::remove_cvref_t<Arg>>;

template <Tensor T>
Argument ArgumentOf(const T& tensor, std::string name) {
  if constexpr (kOwnsNumbers<T>) {
    return ArgumentOf(std::span(tensor), std::move(name));
  } else {
    const auto width = []<typename Element>(Element*) -> int {
      const bool number =
          std::is_arithmetic_v<Element> || DTypeOf<Element>() != v1::DTYPE_UNSPECIFIED;
      return number ? sizeof(Element) : 0;
    };
    if constexpr (kIsGpuSpan<T>) {
      return {std::move(name), BufferOf(tensor), Argument::Role::kInput, width(tensor.data)};
    } else {
      return {std::move(name), BufferOf(tensor), Argument::Role::kInput, width(tensor.data())};
    }
  }
}

// Whether its type shows that it holds nothing but numbers.
template <typename T>
constexpr bool HoldsOnlyNumbers() {
  if constexpr (std::ranges::range<const T>) {
    using Element = std::ranges::range_value_t<const T>;
    if constexpr (!std::is_same_v<Element, T>) return HoldsOnlyNumbers<Element>();
  }
  return alignof(T) < alignof(void*) || std::is_arithmetic_v<T> || std::is_enum_v<T>;
}

// What stands for an argument in a duplicate of a call. Detach gives it memory of its own.
template <typename Arg>
using Twin = std::conditional_t<Tensor<Arg>, std::remove_cvref_t<Arg>, Arg&>;

template <typename T>
Status Detach(T& twin, const BoundCandidates::Copier& copy) {
  if constexpr (Tensor<T> && !kOwnsNumbers<std::remove_cv_t<T>>) {
    HONE_ASSIGN_OR_RETURN(void* const data, copy(BufferOf(twin)));
    if constexpr (kIsGpuSpan<T>) {
      twin.data = static_cast<decltype(twin.data)>(data);
    } else {
      twin = T(static_cast<typename T::pointer>(data), twin.size());
    }
  }
  return OkStatus();
}

}  // namespace internal
}  // namespace hone
