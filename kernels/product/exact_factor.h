// How the reference reads its factors, on the host and on the GPU.
#pragma once

#include "kernels/device/coding.h"
#include "kernels/device/groups.h"

namespace hone::kernels::product {

// Element is the type of the values, or for 4 bits that of their scales.
template <typename Element>
double ExactValue(const CodedMatrix& factor, i64 batch, i64 line, i64 k) {
  if (factor.scales.data == nullptr) return Widen(factor.values.At<Element>(batch, line, k));
  const i64 row = line / (1 << factor.line_shift);
  const i64 group = k / (1 << factor.depth_shift);
  if constexpr (sizeof(Element) == 2) {
    const i64 word = k / 32 * 4 + k % 8 / 2;
    const i64 nibble = 8 * word + k % 32 / 8 + k % 2 * 4;
    const int byte = factor.values.At<u8>(batch, line, nibble / 2);
    const int zero = factor.zeros.data != nullptr ? factor.zeros.At<u8>(batch, row, group) : 8;
    Element weight{};
    Narrow(static_cast<float>((nibble % 2 == 0 ? byte % 16 : byte / 16) - zero % 16) *
               Widen(factor.scales.At<Element>(batch, row, group)),
           weight);
    return Widen(weight);
  } else {
    return static_cast<double>(Widen(factor.values.At<Element>(batch, line, k))) *
           factor.scales.At<float>(batch, row, group);
  }
}

// Calls body(batch, first, end) for each part of the rows from `top` to `bottom` that has one
// matrix of B.
void ForEachMatrix(const Groups& groups, i64 batch, i64 top, i64 bottom, const auto& body) {
  if (groups.count == 0) body(batch, top, bottom);
  for (int group = 0; group < groups.count && top < bottom; ++group) {
    i64 end = groups.ends[group];
    if (group + 1 == groups.count && end < groups.least_last) end = groups.least_last;
    if (end <= top) continue;
    body(group, top, end < bottom ? end : bottom);
    top = end;
  }
}

}  // namespace hone::kernels::product
