#pragma once

#include "kernels/device/element.h"

namespace hone {

struct Tile {
  int row;
  int column;
  int batch;
};

// The order in which a grid of tiles is visited, so that those that run at once share L2: down a
// band of rows, column by column. Odd bands run backwards, so that each begins with the columns
// that are still there.
struct TileOrder {
  u32 rows;
  u32 columns;
  u32 batch;
  u32 group;  // The rows in a band.

  constexpr u32 size() const { return rows * columns * batch; }

  // Counts in tiles.
  constexpr Tile operator[](u32 index) const {
    const u32 within = index % (rows * columns);
    const u32 band = within / (group * columns);
    const u32 place = within % (group * columns);
    const u32 height = rows - band * group < group ? rows - band * group : group;
    const u32 column = band % 2 == 0 ? place / height : columns - 1 - place / height;
    return {.row = static_cast<int>(band * group + place % height),
            .column = static_cast<int>(column),
            .batch = static_cast<int>(index / (rows * columns))};
  }
};

}  // namespace hone
