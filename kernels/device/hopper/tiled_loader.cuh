#pragma once

#include "kernels/device/hopper/pieces.cuh"
#include "kernels/device/hopper/wgmma.cuh"
#include "kernels/device/tma.cuh"

namespace hone::kernels::hopper {

// The main loop's loader for an operand that is a plain matrix, or a batch of them.
//
// A tile covers kExtent of m or n. A block's part of a shared tile is some of its rows if it is
// K-major, else some of its k.
template <typename Operand, Major kLayout, int kExtent>
struct TiledLoader : MappedMatrix {
  using Element = Operand;
  static constexpr Major kMajor = kLayout;
  static constexpr int kBytes = kExtent * kSwizzleBytes;
  static constexpr int kDepth = kSwizzleBytes / sizeof(Element);
  static_assert(kMajor == Major::kK || kExtent % kDepth == 0, "an MN-major tile is whole boxes");

  void Prefetch() const { map.Prefetch(); }

  __forceinline__ auto From(const Sharing& sharing, int first, int k_tile, int batch) const {
    return [=, this](SharedAddress to, Barrier full) mutable {
      Load(to, full, sharing, first, k_tile++, batch);
    };
  }

  __forceinline__ void Load(SharedAddress to, Barrier full, const Sharing& sharing, int first,
                            int k_tile, int batch) const {
    const auto load = [&](SharedAddress box, int lines, int x, int y) {
      if (sharing.parts == 1) return map.Load(box, full, x, y, batch * batch_step);
      const int skipped = sharing.part * lines >> sharing.parts / 2;
      map.Multicast(sharing.blocks, box + skipped * kSwizzleBytes, full, x, y + skipped,
                    batch * batch_step);
    };
    if constexpr (kMajor == Major::kK) {
      load(to, kExtent, k_tile * kDepth, first);
    } else {
#pragma unroll
      for (int box = 0; box < kExtent / kDepth; ++box)
        load(to + box * kBoxBytes, kDepth, first + box * kDepth, k_tile * kDepth);
    }
  }
};

// The usual operand.
template <typename Element, Major kMajor>
struct MatrixOperand {
  int batch_step;

  template <int kExtent>
  TiledLoader<Element, kMajor, kExtent> LoaderOf(const TensorMap& map) const {
    return {{map, batch_step}};
  }
};

}  // namespace hone::kernels::hopper
