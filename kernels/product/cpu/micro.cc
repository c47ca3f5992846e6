// Highway compiles this file once for each instruction set.
#include "kernels/product/cpu/micro.h"

#include <array>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/product/cpu/micro.cc"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#if HONE_WANTS_TARGET
HWY_BEFORE_NAMESPACE();
namespace hone::kernels::product::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

constexpr int kRegisters =
    std::ranges::find(kInstructionSets, HWY_TARGET, &InstructionSet::highway_target)->registers;

// GCC leaves so long a body rolled up, whatever a pragma says.
template <size_t... kTurns>
HWY_INLINE void Repeat(const auto& body, std::index_sequence<kTurns...>) {
  ((static_cast<void>(kTurns), body()), ...);
}

template <typename Sum, int kRows, int kVectors>
void Multiply(const Tile<Sum>& tile, Lookahead& lookahead) {
  const hn::ScalableTag<Sum> tag;
  const i64 lanes = hn::Lanes(tag);
  const Sum* a = tile.a;
  const Sum* b = tile.b;
  Sum* const c = tile.c;
  const i64 b_pitch = tile.b_pitch;
  const i64 pitch = tile.c_pitch;

  hn::Vec<decltype(tag)> sums[kRows][kVectors];  // NOLINT: std::array would drop their attributes.
  const auto for_each_sum = [&](const auto& visit) __attribute__((always_inline)) {
#pragma GCC unroll 24
    for (int s = 0; s < kRows * kVectors; ++s)
      visit(sums[s / kVectors][s % kVectors], s / kVectors, s % kVectors * lanes);
  };
  const auto step = [&]() __attribute__((always_inline)) {
    for_each_sum([&](auto& sum, i64 i, i64 j) {
      sum = hn::MulAdd(hn::Set(tag, a[i * kPitchOfA]), hn::LoadU(tag, b + j), sum);
    });
    a += 1;
    b += b_pitch;
  };

  for_each_sum([&](auto& sum, i64 i, i64 j) {
    sum = hn::Zero(tag);
    __builtin_prefetch(c + i * pitch + j + lanes - 1, 1);
  });
  for (i64 left = tile.depth / kStepsAnAdvance; left > 0; --left) {
    lookahead.Advance();
    Repeat(step, std::make_index_sequence<kStepsAnAdvance>());
  }
  for (i64 left = tile.depth % kStepsAnAdvance; left > 0; --left) step();
  if (tile.add) {
    for_each_sum(
        [&](auto& sum, i64 i, i64 j) { sum = hn::Add(sum, hn::LoadU(tag, c + i * pitch + j)); });
  }
  for_each_sum([&](auto& sum, i64 i, i64 j) { hn::StoreU(sum, tag, c + i * pitch + j); });
}

// Walks through every tile that fits the registers.
template <typename Sum, int kVectors = kMostTileVectors, int kRows = TileRows(kRegisters, kVectors)>
MicroKernel<Sum> Find(i64 rows, i64 columns) {
  if constexpr (kRows > 0) {
    const i64 lanes = hn::Lanes(hn::ScalableTag<Sum>());
    if (rows == kRows && columns == kVectors * lanes) return Multiply<Sum, kRows, kVectors>;
    return Find<Sum, kVectors, kRows - 1>(rows, columns);
  } else if constexpr (kVectors > 1) {
    return Find<Sum, kVectors - 1>(rows, columns);
  }
  return nullptr;
}

}  // namespace hone::kernels::product::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
#endif

#if HWY_ONCE
namespace hone::kernels::product {
namespace {

template <typename Sum, int kRows>
void MultiplyPortably(const Tile<Sum>& tile, Lookahead&) {
  std::array<std::array<Sum, kPortableColumns>, kRows> sums{};
  for (i64 k = 0; k < tile.depth; ++k) {
    for (int i = 0; i < kRows; ++i) {
      for (int j = 0; j < kPortableColumns; ++j)
        sums[i][j] += tile.a[i * kPitchOfA + k] * tile.b[k * tile.b_pitch + j];
    }
  }
  for (int i = 0; i < kRows; ++i) {
    Sum* const row = tile.c + i * tile.c_pitch;
    for (int j = 0; j < kPortableColumns; ++j) row[j] = tile.add ? row[j] + sums[i][j] : sums[i][j];
  }
}

}  // namespace

template <typename Sum>
MicroKernel<Sum> MicroKernelOf(i64 instruction_set, i64 rows, i64 columns) {
  constexpr std::array<MicroKernel<Sum>, kPortableRows> kPortables = {
      MultiplyPortably<Sum, 1>, MultiplyPortably<Sum, 2>, MultiplyPortably<Sum, 3>,
      MultiplyPortably<Sum, 4>};
  if (instruction_set == kPortable) return kPortables.at(rows - 1);
  constexpr std::array<MicroKernel<Sum> (*)(i64, i64), kInstructionSets.size()> kFinders =
      HONE_VERSIONS_OF(Find<Sum>);
  return kFinders.at(instruction_set)(rows, columns);
}
template MicroKernel<float> MicroKernelOf(i64, i64, i64);
template MicroKernel<double> MicroKernelOf(i64, i64, i64);

}  // namespace hone::kernels::product
#endif
