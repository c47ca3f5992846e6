// The shape of patch.cu's work, for the host that plans it and the kernels that run it.
//
// A bundle is a set of input channels and the output channels that depend on them: a group, or as
// many small groups as fill an instruction, with zeros for the weights between them. A chunk is 16
// bytes of a filter's row: eight channels of a tap, or with four channels two taps.
#pragma once

#include "kernels/families/conv/window.h"

namespace hone::kernels::conv {

// Of a warp's part of the tile. An instruction takes so many pixels of a row in its upper half and
// of one in its lower half, so the parts of neighbouring rows' windows are whole fragments.
inline constexpr int kWarpPixels = 8;

struct PatchAxis {
  int taps;
  int stride;
  int dilation;

  constexpr int Reach(int outputs) const {
    return (outputs - 1) * stride + (taps - 1) * dilation + 1;
  }
};

// What a kernel is compiled for.
struct PatchShape {
  PatchAxis down, across;
  int in_channels;   // Of a bundle in one round: 4, or a multiple of 8.
  int out_channels;  // Of a bundle in one block: a multiple of 8.
  int bundles;       // In a block.
  int rows;          // In each half of a warp's part.
  int warps_x, warps_y, warps_k;
  int stages;  // 2 if there are several rounds.

  constexpr int threads() const { return 32 * warps_x * warps_y * warps_k; }
  constexpr int tile_width() const { return warps_x * kWarpPixels; }
  constexpr int tile_height() const { return warps_y * 2 * rows; }
  constexpr int columns() const { return bundles * out_channels; }
  constexpr int warp_columns() const { return columns() / warps_k; }

  constexpr bool pairs_taps() const { return in_channels == 4; }
  constexpr int chunks() const {
    return pairs_taps() ? (across.taps + 1) / 2 : across.taps * in_channels / 8;
  }
  constexpr int steps() const { return (chunks() + 1) / 2; }  // Instructions for a filter's row.

  // An odd number of 16 bytes from one pixel to the next spreads eight of them over all banks.
  constexpr int pixel_bytes() const {
    return pairs_taps() ? 8 : (bundles * in_channels / 8 | 1) * 16;
  }
  constexpr int patch_width() const {
    return across.Reach(tile_width()) + (pairs_taps() ? across.taps % 2 : 0);
  }
  constexpr int patch_height() const { return down.Reach(tile_height()); }
  constexpr int patch_bytes() const { return patch_height() * patch_width() * pixel_bytes(); }
  constexpr int output_pixel_bytes() const { return (columns() / 8 | 1) * 16; }
  constexpr int shared_bytes() const {
    const int output = tile_height() * tile_width() * output_pixel_bytes();
    return output > stages * patch_bytes() ? output : stages * patch_bytes();
  }

  // Of a block's weights in one round. Each is eight bytes for each lane.
  constexpr int fragments() const { return columns() / 8 * steps() * down.taps; }
};

// How one launch goes through its work. A section is the channels of one group, or of a block's
// bundles. A round takes one plane of the filter and one slab of the section's input channels.
struct PatchWork {
  Raster tiles;  // Planes, and tiles down and across.
  Divisor channel_tiles;
  Divisor section_tiles;
  Divisor slabs;
  int section_inputs;
  int section_outputs;
  int rounds;
};

}  // namespace hone::kernels::conv
