// The forward pass on the portable main loop. k runs through a filter as memory does: by tap, and
// then by channel.
//
// Constants: those of matmul's portable.cu, and RANK, the number of axes.
#include "kernels/device/portable/mainloop.cuh"
#include "kernels/device/portable/matrix_source.cuh"
#include "kernels/families/conv/im2col.h"

namespace hone::portable {

constexpr Geometry kShape = {GEOMETRY};
constexpr Fusion kFusion = {FUSION};
constexpr Reading kWindowReading = {READING_A};

// The source for a ThreadReader of windows. No vector straddles two taps, and x spans less than
// 2^31 elements.
class WindowSource {
 public:
  using Stored = ELEMENT_A;
  static constexpr Major kMajor = Major::kK;
  static constexpr int kGrain = kWindowReading.vector_bytes;

  struct Cursor {
    conv::Point corner;
    int offset;
    u32 k;
    bool exists;
  };

  WindowSource(const Stored* x, const conv::Layout& layout, const conv::Im2col& windows, int pixels,
               int group, int first)
      : x_(x + group * windows.in_channels),
        layout_(layout),
        windows_(windows),
        pixels_(pixels),
        first_(first) {}

  Cursor Locate(u32 line, u32 element) const {
    const conv::Point corner = windows_.CornerOf(first_ + line);
    return {corner, OffsetOf(corner) + corner.outer * int(layout_.outer), element,
            first_ + line < pixels_};
  }

  bool Reaches(const Cursor& cursor) const { return cursor.exists; }

  Run At(const Cursor& cursor) const {
    const conv::Point tap = windows_.ReachOf((k_ + cursor.k) / windows_.tap_length);
    bool inside = tap.outer == 0;
#pragma unroll
    for (int i = conv::kAxes - RANK; i < conv::kAxes; ++i)
      inside &= u32(cursor.corner.at[i] + tap.at[i]) < windows_.axes[i].in;
    const int offset = cursor.offset + (OffsetOf(tap) + int((k_ + cursor.k) % windows_.tap_length));
    return {reinterpret_cast<const char*>(x_ + offset), inside ? kGrain : 0};
  }

  void Advance(int k) { k_ += k; }

 private:
  int OffsetOf(const conv::Point& point) const {
    u32 offset = 0;
#pragma unroll
    for (int i = conv::kAxes - RANK; i < conv::kAxes; ++i)
      offset += point.at[i] * u32(layout_.axes[i]);
    return offset;
  }

  const Stored* x_;
  const conv::Layout& layout_;
  const conv::Im2col& windows_;
  u32 pixels_;
  u32 first_;
  u32 k_ = 0;
};

extern "C" __global__ void __launch_bounds__(32 * kShape.warps(), BLOCKS)
    hone_conv_portable(const TileOrder tiles, int depth, const ELEMENT_A* x,
                       const __grid_constant__ conv::Layout layout,
                       const __grid_constant__ conv::Im2col windows, const Matrix w,
                       const __grid_constant__ Destination destination,
                       const __grid_constant__ TensorMap w_map) {
  Tile tile = tiles[blockIdx.x];
  tile.row *= kShape.tile_m;
  tile.column *= kShape.tile_n;
  RunMainLoop<kShape>(
      tile, (depth + kShape.tile_k - 1) / kShape.tile_k,
      ThreadReader<STAGED, kWindowReading, kShape.stages, WindowSource>(
          {x, layout, windows, static_cast<int>(destination.rows), tile.batch, tile.row}),
      ReaderOf<STAGED, kShape.stages, ELEMENT_B, Major::MAJOR_B, GRAIN_B, Reading{READING_B}>(
          w, w_map, destination.columns, depth, tile.batch, tile.column),
      EpilogueFor<OUTPUT, kFusion, STORE, GRAIN>(destination),
      ScratchBytes(STORE, kShape.warp_n(), sizeof(OUTPUT)));
}

}  // namespace hone::portable
