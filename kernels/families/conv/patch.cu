// The forward pass, directly. A block brings the patch of x under a tile of y into shared memory
// once, and every tap reads it there. A fragment that is in registers serves all the filter's rows
// that meet it.
//
// Constants: the type OUTPUT; the fields of a SHAPE and a FORMULA; BLOCKS, that an SM should hold
// at once; and X_VECTORS and Y_VECTORS, whether those tensors' channels move 16 bytes at a time.
#include "kernels/device/fused.cuh"
#include "kernels/device/mma.cuh"
#include "kernels/device/portable/reader.cuh"
#include "kernels/families/conv/direct_sum.h"
#include "kernels/families/conv/patch_shape.h"

namespace hone::kernels::conv {

constexpr PatchShape kShape = {SHAPE};
constexpr int kWarpBlocks = kShape.warp_columns() / 8;
constexpr int kRowBytes = kShape.patch_width() * kShape.pixel_bytes();

using Sums = float[kShape.rows][kWarpBlocks][4];

// Calls visit(row, column, unit) for the block's share of so many units in each pixel of a
// rectangle.
template <int kHeight, int kWidth, int kUnits, bool kUnitsAdjoin, typename Visit>
__forceinline__ void ForEachUnit(const Visit& visit) {
  constexpr u32 kAll = kHeight * kWidth * kUnits;
  constexpr int kTurns = (kAll - 1) / kShape.threads() + 1;
  constexpr int kAtOnce = kTurns <= 16 ? kTurns : 4;  // Plain loads wait for memory together.
#pragma unroll kAtOnce
  for (int turn = 0; turn < kTurns; ++turn) {
    // Spare threads repeat the last unit, which is cheaper than a branch between the loads.
    const u32 i = min(turn * kShape.threads() + threadIdx.x % kShape.threads(), kAll - 1);
    const u32 pixel = kUnitsAdjoin ? i / kUnits : i % (kHeight * kWidth);
    visit(int(pixel / kWidth), int(pixel % kWidth),
          int(kUnitsAdjoin ? i % kUnits : i / (kHeight * kWidth)));
  }
}

// `corner` may lie in the padding. `channels` of x exist from `first` on.
__forceinline__ void LoadPatch(const u16* x, const Window& v, const Point& corner, int first,
                               int channels, SharedAddress patch) {
  constexpr int kCount = kShape.pairs_taps() ? 4 : 8;
  const u16* const origin = x + v.x.At(corner, first);
  const u32 height = u32(corner.at[0]) < v.axes[0].in ? v.axes[1].in : 0;
  const int row_stride = v.x.axes[1];
  const int column_stride = v.x.axes[2];
  ForEachUnit<kShape.patch_height(), kShape.patch_width(),
              kShape.bundles * kShape.in_channels / kCount, X_VECTORS>(
      [&](int row, int column, int unit) {
        const bool inside =
            u32(corner.at[1] + row) < height && u32(corner.at[2] + column) < v.axes[2].in;
        const int count = inside ? channels - unit * kCount : 0;
        const int offset = row * row_stride + column * column_stride;
        const SharedAddress to =
            patch + row * kRowBytes + column * kShape.pixel_bytes() + unit * 2 * kCount;
        if constexpr (X_VECTORS) {
          asm volatile("cp.async.cg.shared.global.L2::128B [%0], [%1], 16, %2;" ::"r"(to),
                       "l"(origin + (offset + unit * kCount)), "r"(count > 0 ? 16 : 0));
        } else {
          Vector<2 * kCount> vector;
#pragma unroll
          for (int i = 0; i < kCount; ++i)
            reinterpret_cast<u16*>(vector.words)[i] =
                i < count ? __ldca(origin + offset + (unit * kCount + i) * v.x.channel) : 0;
          Shared<Vector<2 * kCount>>(to) = vector;
        }
      });
}

// Whether any row of a half of the warp's part has a tap in this row of the patch.
constexpr bool IsRead(int patch_row) {
  for (int tap = 0; tap < kShape.down.taps; ++tap) {
    const int top = patch_row - tap * kShape.down.dilation;
    if (top >= 0 && top % kShape.down.stride == 0 && top / kShape.down.stride < kShape.rows)
      return true;
  }
  return false;
}

// `pixel` is where the lane's window starts in the patch, for the warp's first row and bundle.
__forceinline__ void Multiply(SharedAddress pixel, const uint2* weights, Sums& sums) {
  constexpr int kBundleBlocks = kShape.bundles > 1 ? kShape.out_channels / 8 : kWarpBlocks;
  constexpr int kReach = kShape.down.Reach(kShape.rows);
  constexpr int kUnrolled = 1 + 160 / (kShape.down.taps * kShape.rows * kWarpBlocks);
#pragma unroll kUnrolled
  for (int step = 0; step < kShape.steps(); ++step) {
    // A row's odd chunk is paired with itself, against weights of zero.
    const u32 element = 8 * min(2 * step + Lane() / 16, kShape.chunks() - 1);
    const SharedAddress chunk =
        pixel + element % kShape.in_channels * 2 +
        element / kShape.in_channels * kShape.across.dilation * kShape.pixel_bytes();
#pragma unroll
    for (int first = 0; first < kWarpBlocks; first += kBundleBlocks) {
      u32 inputs[kReach][4];
      Unroll<kReach>([&](auto row) {
        if constexpr (IsRead(decltype(row){})) {
          u32* const to = inputs[row];
          asm volatile(
              "ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
              : "=r"(to[0]), "=r"(to[1]), "=r"(to[2]), "=r"(to[3])
              : "r"(chunk + row * kRowBytes + first / kBundleBlocks * kShape.in_channels * 2));
        }
      });
#pragma unroll
      for (int tap = 0; tap < kShape.down.taps; ++tap) {
#pragma unroll
        for (int j = first; j < first + kBundleBlocks; ++j) {
          const uint2 b = weights[((j * kShape.steps() + step) * kShape.down.taps + tap) * 32];
#pragma unroll
          for (int i = 0; i < kShape.rows; ++i)
            Mma<OUTPUT, OUTPUT>(sums[i][j],
                                inputs[i * kShape.down.stride + tap * kShape.down.dilation],
                                {b.x, b.y});
        }
      }
    }
  }
}

// Where the finished tile waits in shared memory.
inline SharedAddress OutputAt(int row, int column, int channel) {
  return SharedMemory() + (row * kShape.tile_width() + column) * kShape.output_pixel_bytes() +
         channel * 2;
}

// Notes whether any of the outputs that it is shown is a NaN, in one instruction for two.
class NanWatch {
 public:
  void See(u32 pair) {
    asm("max.NaN.%1x2 %0, %0, %2;" : "+r"(most_) : "C"(kPtxType<OUTPUT>), "r"(pair));
  }
  bool saw_nan() const { return isnan(Half(0)) || isnan(Half(1)); }

 private:
  float Half(int i) const { return Widen(OUTPUT{u16(most_ >> 16 * i)}); }

  u32 most_ = 0;
};

// Sums the tile's NaNs again: a weight of zero may have met an element that is none of their terms.
__forceinline__ void MendTile(const OUTPUT* x, const OUTPUT* w, const Window& v,
                              const Fused& epilogue, const Point& corner, int first, int channels) {
#pragma unroll 1
  for (int i = threadIdx.x; i < kShape.tile_height() * kShape.tile_width() * kShape.columns();
       i += kShape.threads()) {
    const int channel = i % kShape.columns();
    const int column = i / kShape.columns() % kShape.tile_width();
    const int row = i / kShape.columns() / kShape.tile_width();
    const Point pixel{corner.outer, {corner.at[0], corner.at[1] + row, corner.at[2] + column}};
    OUTPUT& output = Shared<OUTPUT>(OutputAt(row, column, channel));
    if (!isnan(Widen(output)) || pixel.at[1] >= v.axes[1].out || pixel.at[2] >= v.axes[2].out ||
        channel >= channels)
      continue;
    const float sum = DirectSum(v, x, w, pixel, first + channel);
    Narrow(epilogue(sum, 0, 0, first + channel), output);
  }
  __syncthreads();
}

// Writes the tile from shared memory. `channels` of y exist from `first` on.
__forceinline__ void StoreTile(u16* y, const Window& v, const Point& corner, int first,
                               int channels) {
  constexpr int kCount = Y_VECTORS ? 8 : 1;
  u16* const origin = y + v.y.At(corner, first);
  const int row_stride = v.y.axes[1];
  const int column_stride = v.y.axes[2];
  ForEachUnit<kShape.tile_height(), kShape.tile_width(), kShape.columns() / kCount, Y_VECTORS>(
      [&](int row, int column, int unit) {
        const bool inside = corner.at[1] + row < v.axes[1].out &&
                            corner.at[2] + column < v.axes[2].out && unit * kCount < channels;
        const SharedAddress from = OutputAt(row, column, unit * kCount);
        u16* const to = origin + (row * row_stride + column * column_stride);
        if constexpr (Y_VECTORS) {
          StoreIf(inside, to + unit * kCount, Shared<Vector<16>>(from));
        } else {
          StoreIf(inside, to + unit * v.y.channel, Shared<u16>(from));
        }
      });
}

extern "C" __global__ void __launch_bounds__(kShape.threads(), BLOCKS)
    hone_conv_patch(const OUTPUT* x, const OUTPUT* w, const uint2* fragments,
                    const __grid_constant__ Window v, const __grid_constant__ PatchWork work,
                    const __grid_constant__ Fused epilogue) {
  const u32 channel_tile = blockIdx.x % work.channel_tiles;
  const int section = channel_tile / work.section_tiles;
  Point tile = work.tiles[blockIdx.x / work.channel_tiles];
  tile.at[1] *= kShape.tile_height();
  tile.at[2] *= kShape.tile_width();
  const auto load = [&](u32 round) {
    Point corner = tile;
#pragma unroll
    for (int i = 0; i < kAxes; ++i) corner.at[i] = tile.at[i] * v.axes[i].stride - v.axes[i].pad;
    corner.at[0] += round / work.slabs * v.axes[0].dilation;
    const int first = section * work.section_inputs + round % work.slabs * kShape.in_channels;
    LoadPatch(&x->bits, v, corner, first,
              min((section + 1) * work.section_inputs, v.groups * v.in_channels) - first,
              SharedMemory() + round % kShape.stages * kShape.patch_bytes());
  };

  const int warp_k = Warp() % kShape.warps_k;
  const int left = Warp() / kShape.warps_k % kShape.warps_x * kWarpPixels;
  const int top = Warp() / kShape.warps_k / kShape.warps_x * 2 * kShape.rows;
  const SharedAddress pixel =
      SharedMemory() + (top + Lane() / 8 % 2 * kShape.rows) * kShape.down.stride * kRowBytes +
      (left + Lane() % 8) * kShape.across.stride * kShape.pixel_bytes() +
      warp_k * (kShape.bundles / kShape.warps_k) * kShape.in_channels * 2;
  const uint2* weights = fragments + Lane() +
                         32 * (u64{channel_tile} * work.rounds * kShape.fragments() +
                               warp_k * kShape.fragments() / kShape.warps_k);
  Sums sums = {};
  AwaitPreviousKernel();
  const int rounds = kShape.stages == 1 ? 1 : work.rounds;
  load(0);
#pragma unroll 1
  for (int round = 0; round < rounds; ++round, weights += 32 * kShape.fragments()) {
    portable::CommitAndAwaitCopies<0>();
    __syncthreads();
    if (round + 1 < rounds) load(round + 1);
    Multiply(pixel + round % kShape.stages * kShape.patch_bytes(), weights, sums);
  }

  const int first =
      section * work.section_outputs + channel_tile % work.section_tiles * kShape.columns();
  const int channels = min((section + 1) * work.section_outputs, v.groups * v.out_channels) - first;
  NanWatch watch;
  __syncthreads();
#pragma unroll
  for (int j = 0; j < kWarpBlocks; ++j) {
    const int column = warp_k * kShape.warp_columns() + 8 * j + Lane() % 4 * 2;
#pragma unroll
    for (int i = 0; i < 2 * kShape.rows; ++i) {
      const auto value = [&](int next) {
        return epilogue(sums[i % kShape.rows][j][i / kShape.rows * 2 + next], 0, 0,
                        first + min(column + next, channels - 1));
      };
      const u32 pair = RoundedPair<OUTPUT>(value(0), value(1));
      Shared<u32>(OutputAt(top + i, left + Lane() / 4, column)) = pair;
      watch.See(pair);
    }
  }
  if (__syncthreads_or(watch.saw_nan())) MendTile(x, w, v, epilogue, tile, first, channels);
  StoreTile(static_cast<u16*>(epilogue.output.data), v, tile, first, channels);
}

}  // namespace hone::kernels::conv
