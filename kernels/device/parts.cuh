// What a main loop needs of the tile scheduler and the epilogue that a family supplies. Each loop
// states what it needs of its operands. A part is plain data, and one of the kernel's parameters.
#pragma once

#include "kernels/device/matrix.h"
#include "kernels/device/prelude.cuh"
#include "kernels/device/tile_order.h"

namespace hone::kernels {

// Gives the tile that is the index-th of those that the host has planned. It counts in tiles.
template <typename Scheduler>
concept SchedulesTiles = requires(const Scheduler scheduler, const TileOrder planned, u32 index) {
  Tile(scheduler(planned, index));
};

// Gives the value of one element of its `output`, which is `rows` by `columns`, from that element's
// sum, batch, row and column. The loop rounds and stores it.
template <typename Epilogue, typename Element>
concept FinishesElements = requires(const Epilogue epilogue, Accumulator<Element> sum, i64 at) {
  Matrix(epilogue.output);
  i64(epilogue.rows);
  i64(epilogue.columns);
  Accumulator<Element>(epilogue(sum, at, at, at));
};

// Such an epilogue may also take a box of a strip at once. FinishBox turns a thread's sums from the
// `first` on into their values, and may store further outputs. WriteFurther does that for one sum.
// ExpectStrip comes earlier, for a strip of so many columns, and gives what it has loaded ahead.
template <typename Epilogue, typename Element>
concept FinishesBoxes = requires(const Epilogue epilogue, Accumulator<Element> (&values)[4],
                                 const Tile strip, int first) {
  epilogue.FinishBox(values, strip, first, epilogue.ExpectStrip(strip, 16));
  epilogue.WriteFurther(values[0], 0, 0, 0);
};

// Does as it likes with the sums of a product that is rows() by columns(). A warp calls Write with
// the sums of a strip, the strip's corner, and shared memory of its own. Before that it calls
// Expect, for all its strips of a tile, with their width. The Hopper loop calls Prefetch first and
// Finish last.
template <typename Epilogue>
concept WritesStrips = requires(Epilogue epilogue, const float (&sums)[8], const Tile corner) {
  int(epilogue.rows());
  int(epilogue.columns());
  epilogue.Write(sums, corner, SharedAddress{});
  epilogue.Prefetch();
  epilogue.Expect(corner, 16);
  epilogue.Finish();
};

// For a loop that holds one sum at a time.
template <typename Element, typename Epilogue>
void FinishElement(const Epilogue& epilogue, Accumulator<Element> sum, i64 batch, i64 row,
                   i64 column) {
  static_assert(FinishesElements<Epilogue, Element>,
                "the epilogue needs output, rows, columns and operator()(sum, batch, row, column)");
  if constexpr (FinishesBoxes<Epilogue, Element>) epilogue.WriteFurther(sum, batch, row, column);
  Narrow(epilogue(sum, batch, row, column),
         epilogue.output.template At<Element>(batch, row, column));
}

}  // namespace hone::kernels
