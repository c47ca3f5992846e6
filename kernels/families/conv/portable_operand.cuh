// The forward pass's windows for the portable main loop. k runs through a filter as memory does: by
// tap, and then by channel.
//
// Constants: ELEMENT_A, and RANK, the number of axes.
#pragma once

#include "kernels/device/portable/reader.cuh"
#include "kernels/families/conv/im2col.h"

namespace hone::kernels::portable {

// The source for a ThreadReader of windows. No vector straddles two taps, and x spans less than
// 2^31 elements.
template <int kVectorBytes>
class WindowSource {
 public:
  using Stored = ELEMENT_A;
  static constexpr Major kMajor = Major::kK;
  static constexpr int kGrain = kVectorBytes;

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

struct WindowOperand : conv::Windows {
  template <typename Staged, u32 kStages, Reading kHow>
  __forceinline__ auto ReaderOf(const TensorMap&, int pixels, int, int group, int first) const {
    return ThreadReader<Staged, kHow, kStages, WindowSource<kHow.vector_bytes>>(
        {static_cast<const ELEMENT_A*>(x), layout, im2col, pixels, group, first});
  }
};

}  // namespace hone::kernels::portable
