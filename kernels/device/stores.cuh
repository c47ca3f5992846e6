// The ways to store strips of sums, for an epilogue that finishes one element at a time.
#pragma once

#include "kernels/device/parts.cuh"
#include "kernels/device/store.h"
#include "kernels/device/strip.cuh"
#include "kernels/device/vector.cuh"

namespace hone::kernels {

template <typename Epilogue>
auto AnAhead() {
  if constexpr (requires { typename Epilogue::Ahead; }) {
    return typename Epilogue::Ahead{};
  } else {
    return 0;
  }
}

// What the stores share: turning sums into elements.
template <typename Element, typename Epilogue>
class Finisher {
  static_assert(FinishesElements<Epilogue, Element>,
                "the epilogue needs output, rows, columns and operator()(sum, batch, row, column), "
                "or else all that WritesStrips lists");
  static_assert(sizeof(Element) >= 2, "a pair of elements is stored as whole words");

 public:
  explicit Finisher(const Epilogue& epilogue) : epilogue_(&epilogue) {}

  int rows() const { return epilogue_->rows; }
  int columns() const { return epilogue_->columns; }

  void Prefetch() const {}
  void Finish() const {}

  // Later tiles go to another output. Only a TmaStore needs the map.
  void Aim(const Epilogue& epilogue, const auto& /*map*/) { epilogue_ = &epilogue; }

  __forceinline__ void Expect(const Tile& strip, int columns) {
    if constexpr (FinishesBoxes<Epilogue, Element>) ahead_ = epilogue_->ExpectStrip(strip, columns);
  }

 protected:
  // Makes the elements of the sums from `first` on. Beyond the output's edge they are arbitrary.
  template <typename Sum, int kPairs>
  __forceinline__ void Make(const Sum* sums, const Tile& strip, int first,
                            Pair<Element> (&pairs)[kPairs]) const {
    Accumulator<Element> values[2 * kPairs];
#pragma unroll
    for (int i = 0; i < 2 * kPairs; ++i) {
      values[i] = sums[first + i];
      if constexpr (!FinishesBoxes<Epilogue, Element>)
        values[i] =
            (*epilogue_)(values[i], strip.batch, min(strip.row + RowOfSum(first + i), rows() - 1),
                         min(strip.column + ColumnOfSum(first + i), columns() - 1));
    }
    if constexpr (FinishesBoxes<Epilogue, Element>)
      epilogue_->FinishBox(values, strip, first, ahead_);
#pragma unroll
    for (int i = 0; i < kPairs; ++i) pairs[i] = PairOf<Element>(values[2 * i], values[2 * i + 1]);
  }

  const Matrix& output() const { return epilogue_->output; }

 private:
  const Epilogue* epilogue_;
  decltype(AnAhead<Epilogue>()) ahead_;  // The same for all strips of a tile.
};

// StoreKind::kDirect.
template <typename Element, typename Epilogue>
struct DirectStore : Finisher<Element, Epilogue> {
  using Finisher<Element, Epilogue>::Finisher;

  template <typename Sum, int kCount>
  __forceinline__ void Write(const Sum (&sums)[kCount], const Tile& strip, SharedAddress) const {
    Pair<Element> pairs[kCount / 2];  // First, so that no load of a term waits for a store.
    this->Make(sums, strip, 0, pairs);
    const Matrix& output = this->output();
    const int row = strip.row + RowOfSum(0);
    const int column = strip.column + ColumnOfSum(0);
    Element* const first = &output.At<Element>(strip.batch, row, column);
#pragma unroll
    for (int i = 0; i < kCount; ++i) {
      const int down = i / 2 % 2 * 8;
      const int across = i / 4 * 8 + i % 2;
      StoreIf(down < this->rows() - row && across < this->columns() - column,
              first + output.strides.At(0, down, across),
              i % 2 ? pairs[i / 2].right : pairs[i / 2].left);
    }
  }
};

// StoreKind::kRows, for rows whose addresses and length are multiples of kGrain bytes.
//
// Each row of a box is staged as far from a multiple of 16 bytes as it will lie in the output. So
// its middle moves in aligned vectors, and only its two ends move as elements.
template <typename Element, typename Epilogue, int kGrain>
class RowStore : public Finisher<Element, Epilogue> {
  static_assert(kGrain >= sizeof(Element) && 16 % kGrain == 0,
                "the grain is a power of two from an element to a vector");

 public:
  using Finisher<Element, Epilogue>::Finisher;

  template <typename Sum, int kCount>
  __forceinline__ void Write(const Sum (&sums)[kCount], const Tile& strip,
                             SharedAddress scratch) const {
    constexpr int kBox = BoxColumns(StoreKind::kRows, 2 * kCount, kSize);
    constexpr int kPitch = kBox * kSize + 16;
    const Matrix& output = this->output();
    Element* const corner = &output.At<Element>(strip.batch, strip.row, strip.column);
    Unroll<(2 * kCount + kBox - 1) / kBox>([&](auto box) {
      constexpr int kFirst = decltype(box){} * kBox;
      constexpr int kWidth = kFirst + kBox < 2 * kCount ? kBox : 2 * kCount - kFirst;
      Pair<Element> pairs[kWidth / 4];
      this->Make(sums, strip, kFirst / 2, pairs);
      __syncwarp();
#pragma unroll
      for (int i = 0; i < kWidth / 4; ++i) {
        const int row = RowOfSum(2 * i);
        Stage(scratch + row * kPitch + ShiftOf(corner + row * output.strides.row) +
                  ColumnOfSum(2 * i) * kSize,
              pairs[i]);
      }
      __syncwarp();
      Drain<kPitch>(scratch, corner + kFirst, this->rows() - strip.row,
                    min(kWidth, this->columns() - strip.column - kFirst) * kSize);
    });
  }

 private:
  static constexpr int kSize = sizeof(Element);

  static int ShiftOf(const Element* address) {
    return kGrain >= 16 ? 0 : reinterpret_cast<u64>(address) % 16;
  }

  static __forceinline__ void Stage(SharedAddress to, Pair<Element> pair) {
    if constexpr (kGrain >= sizeof pair) {
      Shared<Pair<Element>>(to) = pair;
    } else {
      Shared<Element>(to) = pair.left;
      Shared<Element>(to + kSize) = pair.right;
    }
  }

  // Half a warp takes each row. Its lanes have a vector each, and an element of the head or the
  // tail.
  template <int kPitch>
  __forceinline__ void Drain(SharedAddress box, Element* corner, int rows, int bytes) const {
    const int part = Lane() % 16;
#pragma unroll 4
    for (int turn = 0; turn < kStripHeight / 2; ++turn) {
      const int row = 2 * turn + Lane() / 16;
      Element* const start = corner + row * this->output().strides.row;
      const int shift = ShiftOf(start);
      const int end = row < rows ? bytes : 0;
      const auto move = [&]<typename Unit>(Unit, int offset, int limit) {
        const bool inside = offset + int{sizeof(Unit)} <= limit;
        const Unit unit = Shared<Unit>(box + row * kPitch + (inside ? shift + offset : 0));
        StoreIf(inside, reinterpret_cast<char*>(start) + offset, unit);
      };
      const int head = -shift & 15;
      move(Vector<16>{}, head + part * 16, end);
      if constexpr (kGrain < 16) {
        const int tail = head + (max(end - head, 0) & ~15);
        move(Element{}, (part < 8 ? 0 : tail) + part % 8 * kSize, part < 8 ? min(head, end) : end);
      }
    }
  }
};

// What takes a main loop's strips: the epilogue itself, or else a store that calls it.
template <typename Element, StoreKind kStore, int kGrain, typename Epilogue>
__forceinline__ decltype(auto) StripWriterOf(const Epilogue& epilogue) {
  static_assert(kStore != StoreKind::kTma, "only the Hopper loop stores by TMA");
  if constexpr (WritesStrips<Epilogue>) {
    static_assert(kStore == StoreKind::kDirect, "an epilogue that writes strips has no store");
    return epilogue;
  } else if constexpr (kStore == StoreKind::kRows) {
    return RowStore<Element, Epilogue, kGrain>(epilogue);
  } else {
    return DirectStore<Element, Epilogue>(epilogue);
  }
}

}  // namespace hone::kernels
