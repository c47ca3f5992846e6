#include "kernels/product/cpu/cost.h"

#include <algorithm>
#include <cmath>
#include <vector>

#include "base/numbers.h"
#include "kernels/product/cpu/micro.h"
#include "tuning/problem/tensor.h"

namespace hone::kernels::product {
namespace {

constexpr i64 kCommonCache = 512 << 10;
constexpr double kWakeCycles = 8000;  // Of the other threads.
constexpr double kCallCycles = 24;    // Of a micro-kernel, apart from its sums.

double Times(i64 a, i64 b) { return static_cast<double>(a) * static_cast<double>(b); }

// One tile through one block of k. Two units multiply, each result takes four cycles, and each sum
// is loaded and stored once. Compilers make about a quarter of AVX2's speed of the portable code.
double TileCycles(const CpuCall& call, i64 rows) {
  if (rows == 0) return 0;
  const i64 lanes =
      call.instruction_set == kPortable ? 2 : LanesOf(call.instruction_set, call.dtype);
  const double sums = Times(rows, call.tile_n / lanes);
  return kCallCycles + 2 * sums + static_cast<double>(call.block_k) * std::max(sums / 2, 4.0);
}

// Reading a block once. From beyond L2 each contiguous run also starts with a wait.
double ReadCycles(const CpuCall& call, i64 rows, i64 columns, const Strides& strides, bool far) {
  const double bytes = Times(rows, columns) * ElementBytes(static_cast<v1::DType>(call.dtype));
  if (!far) return bytes / 16;
  return bytes / 4 + 48 * static_cast<double>(strides.column == 1 ? rows : columns);
}

// One block of C through one block of k.
double BlockCycles(const CpuCall& call, i64 rows, i64 columns, i64 cache_bytes) {
  const Shape& s = call.shape;
  const auto cache = static_cast<double>(cache_bytes > 0 ? cache_bytes : kCommonCache);
  const auto sum_bytes = static_cast<double>(SumBytes(call.dtype));
  const bool far = Times(s.m + s.n, s.k) * sum_bytes > cache;

  const i64 across = CeilDiv(columns, call.tile_n);
  double multiplying = Times(across, rows / call.tile_m) * TileCycles(call, call.tile_m) +
                       static_cast<double>(across) * TileCycles(call, rows % call.tile_m);
  // A block of B that outgrows half of L2 comes more and more from L3.
  const double fullness = Times(columns, call.block_k) * sum_bytes / (cache / 2);
  multiplying *= 1 + 0.04 * std::max(std::log2(fullness), 0.0);

  double reading_b = ReadCycles(call, call.block_k, columns, s.b, far);
  // Unpacked, it is read once for each row of tiles, as one stream for each step of k. A core
  // prefetches about 16 streams. Packed, it shares L2 with the prefetched block that it comes from.
  if (call.pack_b == 0) {
    reading_b *= 0.25 + 0.25 * static_cast<double>(CeilDiv(rows, call.tile_m));
    reading_b *= far ? std::max(static_cast<double>(call.block_k) / 16, 1.0) : 0.5;
  } else {
    reading_b *= 1 + 0.25 * std::max(std::log2(2 * fullness), 0.0);
  }
  return multiplying + reading_b + ReadCycles(call, rows, call.block_k, s.a, far);
}

}  // namespace

i64 LanesOf(i64 instruction_set, int dtype) {
  return kInstructionSets.at(instruction_set).vector_bytes / SumBytes(dtype);
}

double CyclesOf(const CpuCall& call, i64 cache_bytes) {
  const Shape& s = call.shape;
  const double block =
      BlockCycles(call, std::min(call.block_m, s.m), std::min(call.block_n, s.n), cache_bytes);
  return Times(CeilDiv(call.tasks(), call.threads), CeilDiv(std::max<i64>(s.k, 1), call.block_k)) *
             block +
         (call.threads > 1 ? kWakeCycles : 0);
}

// Each task goes to the thread that is free first. Many tasks even out.
double ScheduledCycles(const CpuCall& call, i64 cache_bytes) {
  const Shape& s = call.shape;
  const i64 rows = std::min(call.block_m, s.m);
  const i64 columns = std::min(call.block_n, s.n);
  const double steps = static_cast<double>(s.k) / static_cast<double>(call.block_k);
  if (call.tasks() > 64 * call.threads) {
    const double tasks_each = Times(s.batch * s.m, s.n) / Times(rows * columns, call.threads);
    return tasks_each * steps * BlockCycles(call, rows, columns, cache_bytes);
  }
  std::vector<double> busy(call.threads);
  for (i64 product = 0; product < s.batch; ++product) {
    for (i64 top = 0; top < s.m; top += rows) {
      for (i64 left = 0; left < s.n; left += columns) {
        *std::ranges::min_element(busy) += BlockCycles(call, std::min(rows, s.m - top),
                                                       std::min(columns, s.n - left), cache_bytes);
      }
    }
  }
  return steps * std::ranges::max(busy);
}

}  // namespace hone::kernels::product
