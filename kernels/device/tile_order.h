#pragma once

#include "kernels/device/divisor.h"

namespace hone::kernels {

struct Tile {
  int row;
  int column;
  int batch;
};

// The order in which a grid of tiles is visited, so that those that run at once share L2: down a
// band of rows, column by column. Odd bands run backwards, so that each begins with the columns
// that are still there.
struct TileOrder {
  u32 size;
  u32 columns;
  u32 whole_bands;
  Divisor matrix, band, height, last_height;

  // There are 1 to 2^31 tiles, and `group` rows in a band.
  static constexpr TileOrder Of(i64 rows, i64 columns, i64 batch, i64 group) {
    group = group > rows ? rows : group;
    return {.size = static_cast<u32>(rows * columns * batch),
            .columns = static_cast<u32>(columns),
            .whole_bands = static_cast<u32>(rows / group),
            .matrix = Divisor::Of(rows * columns),
            .band = Divisor::Of(group * columns),
            .height = Divisor::Of(group),
            .last_height = Divisor::Of(rows % group == 0 ? group : rows % group)};
  }

  // Counts in tiles.
  constexpr Tile operator[](u32 index) const {
    const u32 which = index % matrix / band;
    const u32 place = index % matrix % band;
    const bool whole = which < whole_bands;
    const u32 column = whole ? place / height : place / last_height;
    return {.row = static_cast<int>(which * height.value + place -
                                    column * (whole ? height.value : last_height.value)),
            .column = static_cast<int>(which % 2 == 0 ? column : columns - 1 - column),
            .batch = static_cast<int>(index / matrix)};
  }
};

// The usual tile scheduler.
struct AsPlanned {
  constexpr Tile operator()(const TileOrder& planned, u32 index) const { return planned[index]; }
};

}  // namespace hone::kernels
