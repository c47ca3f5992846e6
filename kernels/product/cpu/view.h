// A rectangle of a matrix in the host's memory.
#pragma once

#include <algorithm>
#include <type_traits>

#include "kernels/device/element.h"

namespace hone::kernels::product {

template <typename Element>
struct View {
  Element* data = nullptr;
  i64 rows = 0;
  i64 columns = 0;
  i64 row_stride = 0;
  i64 column_stride = 0;

  Element& operator()(i64 i, i64 j) const { return data[i * row_stride + j * column_stride]; }

  // From (i, j), at most `height` by `width`. It is empty if that corner lies outside.
  View Part(i64 i, i64 j, i64 height, i64 width) const {
    if (i >= rows || j >= columns) return {};
    return {&(*this)(i, j), std::min(height, rows - i), std::min(width, columns - j), row_stride,
            column_stride};
  }

  View Transposed() const { return {data, columns, rows, column_stride, row_stride}; }
};

// A factor of any type. Its strides are in bytes.
struct Factor : View<const char> {
  i64 element_bytes = 0;

  // NOLINTNEXTLINE(bugprone-derived-method-shadowing-base-method): a part keeps its element's size.
  Factor Part(i64 i, i64 j, i64 height, i64 width) const {
    return {View::Part(i, j, height, width), element_bytes};
  }

  template <typename Element>
  View<const Element> As() const {
    constexpr i64 kSize = sizeof(Element);
    return {reinterpret_cast<const Element*>(data), rows, columns, row_stride / kSize,
            column_stride / kSize};
  }
};

// What the CPU sums in. Only f64 holds every sum of i8's products.
template <typename Element>
using SumOf = std::conditional_t<std::is_same_v<Accumulator<Element>, float>, float, double>;

inline i64 SumBytes(int dtype) {
  return WithElement(dtype,
                     []<typename Element>(Element) -> i64 { return sizeof(SumOf<Element>); });
}

}  // namespace hone::kernels::product
