#include "kernels/product/cpu/kernel.h"

#include <oneapi/tbb/parallel_for.h>

#include <algorithm>
#include <array>
#include <atomic>

#include "base/numbers.h"
#include "kernels/product/cpu/micro.h"
#include "kernels/product/cpu/pack.h"
#include "tuning/problem/tensor.h"

namespace hone::kernels::product {
namespace {

Factor FactorOf(const char* data, int dtype, const Strides& strides, i64 batch, i64 rows,
                i64 columns) {
  const i64 size = ElementBytes(static_cast<v1::DType>(dtype));
  return {{data + batch * strides.batch * size, rows, columns, strides.row * size,
           strides.column * size},
          size};
}

// One thread's part of the product.
template <typename Sum>
class BlockMultiplier {
 public:
  static i64 ScratchBytes(const CpuCall& call) {
    const i64 sums = call.sums_in_c ? 0 : call.block_m * call.block_n;
    return RoundUp((SizeOfB(call) + SizeOfA(call) + sums) * i64{sizeof(Sum)}, kCacheLine);
  }

  BlockMultiplier(const CpuCall& call, void* scratch)
      : call_(call),
        pack_a_(PackerOf<Sum>(call.dtype, call.instruction_set)),
        pack_b_(PackerOf<Sum>(call.b_dtype, call.instruction_set)),
        whole_tile_(MicroKernelOf<Sum>(call.instruction_set, call.tile_m, call.tile_n)),
        packed_b_(static_cast<Sum*>(scratch)),
        packed_a_(packed_b_ + SizeOfB(call)),
        sums_(packed_a_ + SizeOfA(call)) {}

  // The block's corner in the output is at `top` and `left`.
  void Multiply(const Factor& a, const Factor& b, void* c, Finish finish, i64 batch, i64 top,
                i64 left) const {
    const Shape& s = call_.shape;
    View<Sum> sums{sums_, std::min(call_.block_m, s.m - top), std::min(call_.block_n, s.n - left),
                   call_.block_n, 1};
    if (call_.sums_in_c) {
      sums.data = static_cast<Sum*>(c) + s.c.At(batch, top, left);
      sums.row_stride = s.c.row;
    }
    Accumulate(a, b, sums);
    finish({sums, batch, top, left});
  }

 private:
  static i64 SizeOfA(const CpuCall& call) { return std::min(call.block_m, kStripRows) * kPitchOfA; }
  static i64 SizeOfB(const CpuCall& call) { return call.block_n / call.tile_n * PanelSize(call); }
  // The spare line keeps the panels, which are packed side by side, in different sets of L1.
  static i64 PanelSize(const CpuCall& call) {
    return call.block_k * call.tile_n + kCacheLine / i64{sizeof(Sum)};
  }

  // A block of B as the micro-kernel reads it.
  struct ReadyB {
    const Sum* first;
    i64 pitch;
    i64 step;         // From one tile to the next.
    const Sum* edge;  // A packed panel for the last columns, if they do not fill a tile.
  };

  void Accumulate(const Factor& a, const Factor& b, View<Sum> sums) const {
    const i64 depth = call_.block_k;
    for (i64 i = 0; i < sums.rows && call_.shape.k == 0; ++i)
      std::fill_n(&sums(i, 0), sums.columns, Sum{});
    for (i64 k = 0; k < call_.shape.k; k += depth) {
      const ReadyB ready = Prepare(b.Part(k, 0, depth, b.columns));
      // The hardware's own prefetching does better for rows that are read where they lie.
      const Factor next_b = call_.pack_b != 0 ? b.Part(k + depth, 0, depth, b.columns) : Factor();
      for (i64 i = 0; i < sums.rows; i += kStripRows) {
        const Factor strip = a.Part(i, k, kStripRows, depth);
        const Factor next_a = a.Part(i + kStripRows, k, kStripRows, depth);
        pack_a_(strip, {packed_a_, kPitchOfA, 0});
        MultiplyStrip(ready, strip.columns, sums.Part(i, 0, kStripRows, sums.columns), k > 0,
                      next_a.rows > 0 ? next_a : next_b);
      }
    }
  }

  ReadyB Prepare(const Factor& block) const {
    const Panels<Sum> panels{packed_b_, call_.tile_n, PanelSize(call_)};
    const i64 whole = block.columns / call_.tile_n * call_.tile_n;
    Sum* const edge = &panels(0, whole);
    // Spare columns are multiplied too, and stray subnormals in them would be slow.
    if (whole < block.columns) std::fill_n(edge, panels.size, Sum{});
    if (call_.pack_b == 0) {
      pack_b_(block.Part(0, whole, block.rows, call_.tile_n), {edge, panels.width, panels.size});
      return {block.As<Sum>().data, block.As<Sum>().row_stride, call_.tile_n, edge};
    }
    pack_b_(block, panels);
    return {panels.data, panels.width, panels.size, edge};
  }

  // A tile's rows of A stay in L1 while B passes by.
  void MultiplyStrip(const ReadyB& b, i64 depth, View<Sum> sums, bool add,
                     const Factor& next) const {
    Lookahead lookahead(next, CeilDiv(sums.rows, call_.tile_m) *
                                  CeilDiv(sums.columns, call_.tile_n) * depth / kStepsAnAdvance);
    for (i64 i = 0; i < sums.rows; i += call_.tile_m) {
      const i64 rows = std::min(call_.tile_m, sums.rows - i);
      const MicroKernel<Sum> multiply =
          rows == call_.tile_m ? whole_tile_
                               : MicroKernelOf<Sum>(call_.instruction_set, rows, call_.tile_n);
      Tile<Sum> tile{.depth = depth,
                     .a = packed_a_ + i * kPitchOfA,
                     .b = b.first,
                     .b_pitch = b.pitch,
                     .c = &sums(i, 0),
                     .c_pitch = sums.row_stride,
                     .add = add};
      i64 left = sums.columns;
      for (; left >= call_.tile_n; left -= call_.tile_n, tile.b += b.step, tile.c += call_.tile_n)
        multiply(tile, lookahead);
      if (left == 0) continue;
      tile.b = b.edge;
      tile.b_pitch = call_.tile_n;
      MultiplyEdge(multiply, tile, rows, left, lookahead);
    }
  }

  // For a tile that C's last column cuts short.
  static void MultiplyEdge(MicroKernel<Sum> multiply, const Tile<Sum>& tile, i64 rows, i64 columns,
                           Lookahead& lookahead) {
    std::array<Sum, size_t{kMostTileRows} * kMostTileColumns> whole;
    multiply({tile.depth, tile.a, tile.b, tile.b_pitch, whole.data(), kMostTileColumns, false},
             lookahead);
    for (i64 i = 0; i < rows; ++i) {
      const Sum* const from = &whole[i * kMostTileColumns];
      Sum* const to = tile.c + i * tile.c_pitch;
      for (i64 j = 0; j < columns; ++j) to[j] = tile.add ? to[j] + from[j] : from[j];
    }
  }

  CpuCall call_;
  Packer<Sum> pack_a_;
  Packer<Sum> pack_b_;
  MicroKernel<Sum> whole_tile_;
  Sum* packed_b_;
  Sum* packed_a_;
  Sum* sums_;  // Unless C can hold them.
};

template <typename Sum>
void Run(const CpuCall& call, const char* a, const char* b, void* c, Finish finish,
         void* workspace) {
  const Shape& s = call.shape;
  const i64 down = CeilDiv(s.m, call.block_m);
  const i64 across = CeilDiv(s.n, call.block_n);
  std::atomic<i64> next = 0;
  const auto work = [&](i64 thread) {
    const BlockMultiplier<Sum> multiplier(
        call, static_cast<char*>(workspace) + thread * BlockMultiplier<Sum>::ScratchBytes(call));
    // Neighbouring tasks share their rows of A, which are then in L3.
    for (i64 task = next++; task < call.tasks(); task = next++) {
      const i64 batch = task / (down * across);
      const i64 i = task / across % down * call.block_m;
      const i64 j = task % across * call.block_n;
      multiplier.Multiply(
          FactorOf(a, call.dtype, s.a, batch, s.m, s.k).Part(i, 0, call.block_m, s.k),
          FactorOf(b, call.b_dtype, s.b, batch, s.k, s.n).Part(0, j, s.k, call.block_n), c, finish,
          batch, i, j);
    }
  };
  if (call.threads == 1) return work(0);
  tbb::parallel_for(i64{0}, call.threads, work);
}

}  // namespace

i64 CpuCall::tasks() const {
  return shape.batch * CeilDiv(shape.m, block_m) * CeilDiv(shape.n, block_n);
}

i64 CpuCall::workspace_bytes() const {
  return threads * (SumBytes(dtype) == 4 ? BlockMultiplier<float>::ScratchBytes(*this)
                                         : BlockMultiplier<double>::ScratchBytes(*this));
}

void Multiply(const CpuCall& call, const char* a, const char* b, void* c, Finish finish,
              void* workspace) {
  (SumBytes(call.dtype) == 4 ? Run<float> : Run<double>)(call, a, b, c, finish, workspace);
}

}  // namespace hone::kernels::product
