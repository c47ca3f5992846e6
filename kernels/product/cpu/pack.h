// Copies operands into the order in which the micro-kernel reads them. That also takes care of
// strides, and widens narrow types.
#pragma once

#include "kernels/product/cpu/view.h"

namespace hone::kernels::product {

// Where a packed matrix lies: in panels of `width` columns, each of them row-major.
template <typename Sum>
struct Panels {
  Sum* data;
  i64 width;
  i64 size;  // Elements from one panel to the next.

  Sum& operator()(i64 i, i64 j) const { return data[j / width * size + i * width + j % width]; }
};

// Packs, an element at a time, all but the first `rows` of the first `columns`.
template <typename Element>
void PackRest(View<const Element> from, Panels<SumOf<Element>> to, i64 rows, i64 columns) {
  const i64 start = rows == from.rows ? columns / to.width * to.width : 0;
  for (i64 first = start; first < from.columns; first += to.width) {
    const i64 last = std::min(first + to.width, from.columns);
    auto* const panel = &to(0, first);
    for (i64 i = last <= columns ? rows : 0; i < from.rows; ++i) {
      for (i64 j = i < rows ? std::max(first, columns) : first; j < last; ++j)
        panel[i * to.width + j - first] = Widen(from(i, j));
    }
  }
}

// `width` is a multiple of the instruction set's lanes. The last panel's spare columns stay as they
// are.
template <typename Sum>
using Packer = void (*)(const Factor& from, Panels<Sum> to);

// For a v1::DType whose SumOf is Sum, and an index of kInstructionSets or kPortable.
template <typename Sum>
Packer<Sum> PackerOf(int dtype, i64 instruction_set);

}  // namespace hone::kernels::product
