// Reads how a problem's tensors quantise a factor. docs/quantised.md has the formats.
#pragma once

#include "base/status.h"
#include "kernels/product/product.h"

namespace hone::kernels::product {

// The tensors of a quantised factor, by slot.
struct CodedSlots {
  int values;
  std::optional<int> scales;
  std::optional<int> zeros = {};
  bool is_weight = true;  // Otherwise each line has scales of its own.
  bool k_is_last = true;  // Of their dimensions. Otherwise the lines are.
};

// The tensor in a slot, with strides for its batch, its lines and k. It has two or three
// dimensions.
Term LinesTerm(const v1::Problem& problem, int slot, bool k_is_last);

// None if the factor has no scales and needs none. Fails, with the shapes that would do, unless
// the tensors go together. 4-bit values become `unpacked`.
StatusOr<std::optional<Coding>> CodingOf(const v1::Problem& problem, const CodedSlots& slots,
                                         v1::DType unpacked);

}  // namespace hone::kernels::product
