// The forward pass's operands for the Hopper main loop. A step of k is one tap's next 128 bytes of
// channels.
//
// Constants: ELEMENT_A, and RANK, the number of axes.
#pragma once

#include "kernels/device/hopper/pieces.cuh"
#include "kernels/device/tma.cuh"
#include "kernels/families/conv/im2col.h"

// The operands of an im2col copy, which has a coordinate and an offset for each axis.
#if RANK == 1
#define PLACE "[%0], [%1, {%3, %4, %7}], [%2], {%8}"
#elif RANK == 2
#define PLACE "[%0], [%1, {%3, %4, %5, %7}], [%2], {%8, %9}"
#else
#define PLACE "[%0], [%1, {%3, %4, %5, %6, %7}], [%2], {%8, %9, %10}"
#endif

namespace hone::kernels::hopper {

constexpr int kStepChannels = kSwizzleBytes / sizeof(ELEMENT_A);

struct ConvolutionLoader {
  using Element = ELEMENT_A;
  static constexpr Major kMajor = Major::kK;

  const TensorMap& map;
  const conv::Im2col& windows;

  void Prefetch() const { map.Prefetch(); }
};

// The copy engine walks a tile's windows from the first, and fills in zeros at the borders.
template <int kExtent>
struct WindowLoader : ConvolutionLoader {
  static constexpr int kBytes = kExtent * kSwizzleBytes;

  // One thread issues every load, so a step counts on from the last one and divides nothing.
  __forceinline__ auto From(const Sharing& sharing, int first, u32 step, int group) const {
    const int skipped = sharing.part * kExtent >> sharing.parts / 2;
    const conv::Point corner = windows.CornerOf(first + skipped);
    conv::Point reach = windows.ReachOf(step / windows.tap_length);
    int channel = step % windows.tap_length * kStepChannels;
    return [=, this](SharedAddress to, Barrier full) mutable {
      Load(to + skipped * kSwizzleBytes, full, sharing, group * windows.in_channels + channel,
           corner, reach);
      if ((channel += kStepChannels) < windows.in_channels) return;
      channel = 0;
#pragma unroll
      for (int i = conv::kAxes - 1; i >= conv::kAxes - RANK; --i) {
        const conv::Axis& axis = windows.axes[i];
        if ((reach.at[i] += axis.dilation) < axis.taps * axis.dilation) break;
        reach.at[i] = 0;
      }
    };
  }

  __forceinline__ void Load(SharedAddress to, Barrier full, const Sharing& sharing, int channel,
                            const conv::Point& corner, const conv::Point& reach) const {
#define COPY(MODE, MASK)                                                                          \
  asm volatile(                                                                                   \
      "cp.async.bulk.tensor.%12d.shared::cluster.global.im2col.mbarrier::complete_tx::bytes" MODE \
      " " PLACE MASK ";" ::"r"(to),                                                               \
      "l"(&map), "r"(full.address), "r"(channel), "r"(corner.at[2]), "r"(corner.at[1]),           \
      "r"(corner.at[0]), "r"(corner.outer), "h"(u16(reach.at[2])), "h"(u16(reach.at[1])),         \
      "h"(u16(reach.at[0])), "h"(sharing.blocks), "n"(RANK + 2)                                   \
      : "memory")
    if (sharing.parts == 1) {
      COPY("", "");
    } else {
      COPY(".multicast::cluster", ", %11");
    }
  }
};

// Its map has channels, taps and filters, so the channels of a tap's last step end in zeros.
template <int kExtent>
struct FilterLoader : ConvolutionLoader {
  static constexpr int kBytes = kExtent * kSwizzleBytes;

  __forceinline__ auto From(const Sharing& sharing, int first, u32 step, int group) const {
    const int skipped = sharing.part * kExtent >> sharing.parts / 2;
    const int filter = group * windows.out_channels + first + skipped;
    int tap = step / windows.tap_length;
    int channel = step % windows.tap_length * kStepChannels;
    return [=, this](SharedAddress to, Barrier full) mutable {
      if (sharing.parts == 1) {
        map.Load(to, full, channel, tap, filter);
      } else {
        map.Multicast(sharing.blocks, to + skipped * kSwizzleBytes, full, channel, tap, filter);
      }
      if ((channel += kStepChannels) < windows.in_channels) return;
      channel = 0;
      ++tap;
    };
  }
};

template <template <int> typename Loader>
struct ConvolutionOperand {
  conv::Im2col windows;

  template <int kExtent>
  Loader<kExtent> LoaderOf(const TensorMap& map) const {
    return {{map, windows}};
  }
};

}  // namespace hone::kernels::hopper
