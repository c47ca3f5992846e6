// A conv problem in the terms that its strategies think in.
#pragma once

#include <optional>

#include "kernels/families/conv/window.h"
#include "kernels/product/product.h"

namespace hone::kernels::conv {

using product::Buffer;

struct Convolution {
  Window window;
  int rank;  // The axes that the problem has.
  Pass pass;
  Buffer x, w, y;
  product::Fusion fusion;  // Its rows are y's pixels, and its columns y's channels.
  v1::Numerics numerics;
  int workspace_slot = 0;
  bool channels_first = false;  // In the order of the problem's dimensions.

  int element_bytes() const;
  int written_slot() const { return workspace_slot - 1 - static_cast<int>(fusion.further.size()); }
};

v1::ConvolutionAxis AxisMessage(const Axis& axis);

// Channels last, with no gaps.
Layout DenseLayout(const Window& window, int Axis::* field, int64_t channels);

// The one stride that walks a layout's points in order, through `outer` images or filters.
std::optional<int64_t> PointStride(const Window& window, const Layout& layout, int Axis::* field,
                                   int64_t outer);

// The largest power of two, up to 16, that divides the address of every point. Zero if channels do
// not adjoin.
int PointAlignment(const Buffer& buffer, const Layout& layout, int64_t channels);

// Any pass as a batch of products, one for each group. Only the sizes, types and terms are real:
// the strides are those that dense, aligned matrices would have.
product::Product OutlineOf(const Convolution& conv);

// The forward pass as such a product whose B and C are real too. None if the filters' elements or
// the output's pixels have no one stride.
std::optional<product::Product> WindowProduct(const Convolution& conv);

// A is real as well, if each window is one pixel and they have one stride.
std::optional<product::Product> PointwiseProduct(const Convolution& conv);

}  // namespace hone::kernels::conv
