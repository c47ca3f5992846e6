// Any pass as products whose elements are found one at a time, for the GPU.
#pragma once

#include "kernels/families/conv/window.h"

namespace hone::kernels::conv {

// The means to split the products' indices.
struct Indexing {
  Raster inputs, outputs, taps;
  Divisor in_channels, out_channels;

  static constexpr Indexing Of(const Window& v) {
    return {v.RasterOf(&Axis::in), v.RasterOf(&Axis::out), v.RasterOf(&Axis::taps),
            Divisor::Of(v.in_channels > 0 ? v.in_channels : 1),
            Divisor::Of(v.out_channels > 0 ? v.out_channels : 1)};
  }
};

// The operands that simple_loop.cuh wants. The epilogue has the output's address, the terms, and
// the products' sizes.
template <typename Element, typename Epilogue>
struct Unrolled {
  using Sum = Accumulator<Element>;

  const Window& v;
  const Indexing& indexing;
  Pass pass;
  const Element* first;
  const Element* second;
  const Epilogue& epilogue;
  i64 k;
  i64 batch = v.groups;
  i64 m = epilogue.rows;
  i64 n = epilogue.columns;
  bool a_along_k = pass != Pass::kWeightGradient;
  bool b_along_k = pass == Pass::kForward;

  Sum A(i64 group, i64 row, i64 i) const {
    if (pass == Pass::kForward) return Input(group, row, i);
    if (pass == Pass::kWeightGradient)
      return Widen(second[v.y.At(indexing.outputs[i], group * v.out_channels + row)]);
    // The one output pixel, if any, whose window has this tap on this input pixel.
    const Point tap = indexing.taps[i / indexing.out_channels];
    Point pixel = indexing.inputs[row];
    for (int a = 0; a < kAxes; ++a) {
      const Axis& axis = v.axes[a];
      const int travel = pixel.at[a] + axis.pad - tap.at[a] * axis.dilation;
      pixel.at[a] = axis.stride == 1 ? travel : travel / axis.stride;
      if (travel < 0 || pixel.at[a] * axis.stride != travel || pixel.at[a] >= axis.out) return 0;
    }
    return Widen(first[v.y.At(pixel, group * v.out_channels + i % indexing.out_channels)]);
  }

  Sum B(i64 group, i64 i, i64 column) const {
    if (pass == Pass::kWeightGradient) return Input(group, i, column);
    if (pass == Pass::kForward)
      return Widen(
          second[Weight(group, column, i / indexing.in_channels, i % indexing.in_channels)]);
    return Widen(
        second[Weight(group, i % indexing.out_channels, i / indexing.out_channels, column)]);
  }

  void Write(Sum sum, i64 group, i64 row, i64 column) const {
    i64 offset = Weight(group, row, column / indexing.in_channels, column % indexing.in_channels);
    if (pass == Pass::kForward) offset = v.y.At(indexing.outputs[row], group * n + column);
    if (pass == Pass::kDataGradient) offset = v.x.At(indexing.inputs[row], group * n + column);
    epilogue.WriteFurther(sum, group, row, column);
    Narrow(epilogue(sum, group, row, column), static_cast<Element*>(epilogue.output.data)[offset]);
  }

  // The i-th element of an output pixel's window.
  Sum Input(i64 group, i64 output, i64 i) const {
    Point pixel = indexing.outputs[output];
    if (!v.MoveToInput(pixel, indexing.taps[i / indexing.in_channels])) return 0;
    return Widen(first[v.x.At(pixel, group * v.in_channels + i % indexing.in_channels)]);
  }

  i64 Weight(i64 group, i64 filter, u32 tap, i64 channel) const {
    return (group * v.out_channels + filter) * v.w.outer + v.w.At(indexing.taps[tap], channel);
  }
};

}  // namespace hone::kernels::conv
