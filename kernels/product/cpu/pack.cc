// Highway compiles this file once for each instruction set.
#include "kernels/product/cpu/pack.h"

#include <array>

#include "kernels/product/cpu/micro.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/product/cpu/pack.cc"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#if HONE_WANTS_TARGET
HWY_BEFORE_NAMESPACE();
namespace hone::kernels::product::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

template <typename Tag, typename Element>
HWY_INLINE auto LoadWidened(Tag tag, const Element* from) {
  if constexpr (sizeof(Element) == 2) {
    using Stored =
        std::conditional_t<std::is_same_v<Element, F16>, hwy::float16_t, hwy::bfloat16_t>;
    return hn::PromoteTo(
        tag, hn::LoadU(hn::Rebind<Stored, Tag>(), reinterpret_cast<const Stored*>(from)));
  } else {
    return hn::LoadU(tag, from);
  }
}

// Shuffles are quick only within a vector's blocks of 16 bytes, so the loads do the rest of a
// transposition: each block comes from another column, `stride` elements on.
template <typename Tag, typename Element>
HWY_INLINE auto LoadBlocks(Tag tag, const Element* from, i64 stride) {
  constexpr i64 kBlocks = hn::MaxLanes(Tag()) * sizeof(hn::TFromD<Tag>) / 16;
  if constexpr (kBlocks <= 1) {
    return LoadWidened(tag, from);
  } else {
    const hn::Half<Tag> half;
    return hn::Combine(tag, LoadBlocks(half, from + kBlocks / 2 * stride, stride),
                       LoadBlocks(half, from, stride));
  }
}

// Takes a block's worth of rows from each of a vector's worth of contiguous columns.
template <typename Tag, typename Element, typename Sum>
HWY_INLINE void Transpose(Tag tag, const Element* from, i64 stride, Sum* to, i64 width) {
  constexpr i64 kSide = 16 / sizeof(Sum);
  const auto column = [&](i64 j) { return LoadBlocks(tag, from + j * stride, kSide * stride); };
  const auto store_two_rows = [&](i64 i, auto even, auto odd) {
    hn::StoreU(hn::InterleaveLower(tag, even, odd), tag, to + i * width);
    hn::StoreU(hn::InterleaveUpper(tag, even, odd), tag, to + (i + 1) * width);
  };
  if constexpr (kSide == 2) {
    store_two_rows(0, column(0), column(1));
  } else {
    const auto c0 = column(0);
    const auto c1 = column(1);
    const auto c2 = column(2);
    const auto c3 = column(3);
    store_two_rows(0, hn::InterleaveLower(tag, c0, c2), hn::InterleaveLower(tag, c1, c3));
    store_two_rows(2, hn::InterleaveUpper(tag, c0, c2), hn::InterleaveUpper(tag, c1, c3));
  }
}

// These two return how many rows and columns they have packed: those that fill whole vectors.
template <typename Element, typename Sum>
std::array<i64, 2> PackRows(View<const Element> from, Panels<Sum> to) {
  const hn::ScalableTag<Sum> tag;
  const i64 lanes = hn::Lanes(tag);
  const i64 columns = from.columns / lanes * lanes;
  constexpr i64 kBand = 8;  // Few enough rows to read as streams; enough to write runs of lines.
  for (i64 top = 0; top < from.rows; top += kBand) {
    const i64 bottom = std::min(top + kBand, from.rows);
    Sum* panel = to.data;
    for (i64 first = 0; first < columns; first += to.width, panel += to.size) {
      const i64 count = std::min(to.width, columns - first);
      for (i64 i = top; i < bottom; ++i) {
        const Element* const row = &from(i, first);
        for (i64 j = 0; j < count; j += lanes)
          hn::StoreU(LoadWidened(tag, row + j), tag, panel + i * to.width + j);
      }
    }
  }
  return {from.rows, columns};
}

template <typename Element, typename Sum>
std::array<i64, 2> PackColumns(View<const Element> from, Panels<Sum> to) {
  // Columns whose stride is a power of two share a set of L1, which holds eight lines.
  const hn::CappedTag<Sum, 8> tag;
  constexpr i64 kSide = 16 / sizeof(Sum);
  const i64 lanes = hn::Lanes(tag);
  const i64 rows = from.rows / kSide * kSide;
  const i64 columns = from.columns / lanes * lanes;
  for (i64 j = 0; j < columns; j += lanes) {
    const Element* const column = &from(0, j);
    Sum* const top = &to(0, j);
    for (i64 i = 0; i < rows; i += kSide)
      Transpose(tag, column + i, from.column_stride, top + i * to.width, to.width);
  }
  return {rows, columns};
}

template <typename Element>
void Pack(const Factor& factor, Panels<SumOf<Element>> to) {
  const View<const Element> from = factor.As<Element>();
  std::array<i64, 2> done = {0, 0};
  if (from.column_stride == 1) {
    done = PackRows(from, to);
  } else if (from.row_stride == 1) {
    done = PackColumns(from, to);
  }
  PackRest(from, to, done[0], done[1]);
}

}  // namespace hone::kernels::product::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
#endif

#if HWY_ONCE
namespace hone::kernels::product {

template <typename Sum>
Packer<Sum> PackerOf(int dtype, i64 instruction_set) {
  return WithElement(dtype, [&]<typename Element>(Element) -> Packer<Sum> {
    if constexpr (std::is_same_v<SumOf<Element>, Sum>) {
      if constexpr (sizeof(Element) > 1 && !std::is_integral_v<Element>) {
        constexpr std::array<Packer<Sum>, kInstructionSets.size()> kPackers =
            HONE_VERSIONS_OF(Pack<Element>);
        if (instruction_set != kPortable) return kPackers.at(instruction_set);
      }
      return [](const Factor& from, Panels<Sum> to) { PackRest(from.As<Element>(), to, 0, 0); };
    }
    return nullptr;
  });
}
template Packer<float> PackerOf(int, i64);
template Packer<double> PackerOf(int, i64);

}  // namespace hone::kernels::product
#endif
