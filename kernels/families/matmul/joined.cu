// Sibling products as one, on the Hopper main loop. Each weight and output stays where it is.
//
// Constants: those of product/gpu/hopper.cu; SWAP, if the weights are the loop's A; and the Op of a
// GATE, or zero.
#include "kernels/device/fused.cuh"
#include "kernels/device/hopper/mainloop.cuh"
#include "kernels/device/hopper/tiled_loader.cuh"
#include "kernels/device/hopper/tma_store.cuh"
#include "kernels/families/matmul/joined.h"

namespace hone::kernels::hopper {

using matmul::kGateLines;
using matmul::Seams;

constexpr Geometry kShape = {GEOMETRY};

// Of a tile's corner, the coordinate that runs along the weights.
__forceinline__ int& Along(Tile& tile) { return SWAP ? tile.row : tile.column; }

template <typename T>
struct Three {
  const T *first, *second, *third;

  const T& operator[](int i) const { return *(i == 0 ? first : i == 1 ? second : third); }
};

using Store = decltype(StripWriterOf<OUTPUT, kShape.store, GRAIN>(Fused{}, TensorMap{}));

// Without a gate, a tile's `batch` says whose it is.
struct BySibling {
  Seams seams;

  __forceinline__ Tile operator()(const TileOrder& planned, u32 index) const {
    Tile tile = planned[index];
    tile.batch = (Along(tile) >= seams.second) + (Along(tile) >= seams.third);
    Along(tile) -= tile.batch == 0 ? 0 : tile.batch == 1 ? seams.second : seams.third;
    return tile;
  }
};

template <typename Operand, int kExtent>
struct SiblingsLoader {
  using One = decltype(Operand{}.template LoaderOf<GATE ? kGateLines : kExtent>(TensorMap{}));
  using Element = typename One::Element;
  static constexpr Major kMajor = One::kMajor;
  static constexpr int kBytes = kExtent * kSwizzleBytes;

  Three<TensorMap> maps;

  void Prefetch() const {
    for (int i = 0; i < 3; ++i) maps[i].Prefetch();
  }

  __forceinline__ auto From(const Sharing& sharing, int first, int k_tile, int sibling) const {
    return [=, this](SharedAddress to, Barrier full) mutable {
#pragma unroll
      for (int i = 0; i < kBytes / One::kBytes; ++i) {
        One{{maps[GATE ? i % 2 : sibling], 0}}.Load(to + i * One::kBytes, full, sharing,
                                                    GATE ? first / 2 + i / 2 * kGateLines : first,
                                                    k_tile, 0);
      }
      ++k_tile;
    };
  }
};

class SiblingsStore : public Store {
 public:
  SiblingsStore(Three<Fused> epilogues, Three<TensorMap> maps)
      : Store(StripWriterOf<OUTPUT, kShape.store, GRAIN>(epilogues[0], maps[0])),
        epilogues_(epilogues),
        maps_(maps) {}

  __forceinline__ void Expect(const Tile& strip, int columns) {
    Aim(epilogues_[strip.batch], maps_[strip.batch]);
    Store::Expect({strip.row, strip.column, 0}, columns);
  }

  template <int kCount>
  __forceinline__ void Write(const float (&sums)[kCount], const Tile& strip,
                             SharedAddress scratch) {
    Store::Write(sums, {strip.row, strip.column, 0}, scratch);
  }

 private:
  Three<Fused> epilogues_;
  Three<TensorMap> maps_;
};

// A pair's sums lie kGateLines apart: in one strip, or with SWAP in a warp's successive strips.
class GatedStore : public Store {
 public:
  explicit GatedStore(const Store& store) : Store(store) {}

  __forceinline__ void Expect(const Tile&, int) { holds_gates_ = false; }

  template <int kCount>
  __forceinline__ void Write(const float (&sums)[kCount], Tile strip, SharedAddress scratch) {
    constexpr int kRun = kGateLines / 2;  // A thread's sums in so many columns.
    float products[SWAP ? kCount : kCount / 2];
#pragma unroll
    for (int i = 0; i < sizeof products / sizeof(float); ++i) {
      if constexpr (!SWAP) {
        products[i] = Gate(sums[i + i / kRun * kRun]) * sums[i + i / kRun * kRun + kRun];
      } else if (holds_gates_) {
        products[i] = gates_[i] * sums[i];
      } else {
        gates_[i] = Gate(sums[i]);
      }
    }
    holds_gates_ = SWAP && !holds_gates_;
    if (holds_gates_) return;
    Along(strip) = Along(strip) / (2 * kGateLines) * kGateLines + Along(strip) % kGateLines;
    Store::Write(products, strip, scratch);
  }

 private:
  static float Gate(float sum) {
    return Apply<GATE ? Op(GATE) : Op::kRelu, kAllHalves>(sum, sum, sum);
  }

  float gates_[kShape.tile_n / 2];
  bool holds_gates_ = false;
};

#define HONE_GIVEN const __grid_constant__
extern "C" __global__ void __launch_bounds__(kShape.threads(), 1)
    KERNEL(HONE_GIVEN Schedule work, char* mailboxes, HONE_GIVEN A_PART a, HONE_GIVEN B_PART b,
           HONE_GIVEN Seams seams, HONE_GIVEN TensorMap shared,                    //
           HONE_GIVEN TensorMap w0, HONE_GIVEN TensorMap y0, HONE_GIVEN Fused e0,  //
           HONE_GIVEN TensorMap w1, HONE_GIVEN TensorMap y1, HONE_GIVEN Fused e1,  //
           HONE_GIVEN TensorMap w2, HONE_GIVEN TensorMap y2, HONE_GIVEN Fused e2) {
#if SWAP
  const SiblingsLoader<A_PART, kShape.tile_m> of_a{{&w0, &w1, &w2}};
  const auto of_b = b.LoaderOf<kShape.tile_n>(shared);
#else
  const auto of_a = a.LoaderOf<kShape.tile_m>(shared);
  const SiblingsLoader<B_PART, kShape.tile_n> of_b{{&w0, &w1, &w2}};
#endif
#if GATE
  RunMainLoop<kShape>(work, of_a, of_b, AsPlanned{},
                      GatedStore(StripWriterOf<OUTPUT, kShape.store, GRAIN>(e0, y0)), mailboxes);
#else
  RunMainLoop<kShape>(work, of_a, of_b, BySibling{seams},
                      SiblingsStore({&e0, &e1, &e2}, {&y0, &y1, &y2}), mailboxes);
#endif
}

}  // namespace hone::kernels::hopper
