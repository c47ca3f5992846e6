#include "kernels/families/conv/cpu_direct.h"

#include <oneapi/tbb/parallel_for.h>

#include <algorithm>
#include <array>
#include <optional>

#include "kernels/families/conv/direct_sum.h"

namespace hone::kernels::conv {
namespace {

constexpr i64 kChannelsAtOnce = 64;

// The one output pixel, if any, whose window has this tap on this input pixel.
std::optional<Point> OutputOver(const Window& v, Point pixel, const Point& tap) {
  for (int a = 0; a < kAxes; ++a) {
    const Axis& axis = v.axes[a];
    const int travel = pixel.at[a] + axis.pad - tap.at[a] * axis.dilation;
    pixel.at[a] = travel / axis.stride;
    if (travel < 0 || travel % axis.stride != 0 || pixel.at[a] >= axis.out) return std::nullopt;
  }
  return pixel;
}

template <typename Element>
class GradientSums {
 public:
  using Sum = Accumulator<Element>;

  explicit GradientSums(const DirectCall& call)
      : v_(call.window),
        first_(static_cast<const Element*>(call.first)),
        second_(static_cast<const Element*>(call.second)),
        inputs_(v_.RasterOf(&Axis::in)),
        outputs_(v_.RasterOf(&Axis::out)),
        taps_(v_.RasterOf(&Axis::taps)),
        tap_count_(v_.Count(&Axis::taps)) {}

  // A line is one group's channels of a pixel.
  void WriteLineOfX(i64 line, Element* dx) const {
    const i64 group = line % v_.groups;
    const Point pixel = inputs_[line / v_.groups];
    WriteLine(dx + v_.x.At(pixel, group * v_.in_channels), v_.x.channel, [&](const auto& add) {
      for (i64 t = 0; t < tap_count_; ++t) {
        const Point tap = taps_[t];
        const std::optional<Point> output = OutputOver(v_, pixel, tap);
        for (i64 k = group * v_.out_channels; output && k < (group + 1) * v_.out_channels; ++k)
          add(first_[v_.y.At(*output, k)], second_ + k * v_.w.outer + v_.w.At(tap, 0),
              v_.w.channel);
      }
    });
  }

  // A line is the channels of one filter's tap.
  void WriteLineOfW(i64 line, Element* dw) const {
    const Point tap = taps_[line];
    const i64 channel = i64{tap.outer / v_.out_channels} * v_.in_channels;
    WriteLine(dw + v_.w.At(tap, 0), v_.w.channel, [&](const auto& add) {
      for (i64 i = 0, count = v_.images * v_.Count(&Axis::out); i < count; ++i) {
        const Point output = outputs_[i];
        if (Point input = output; v_.MoveToInput(input, tap))
          add(second_[v_.y.At(output, tap.outer)], first_ + v_.x.At(input, channel), v_.x.channel);
      }
    });
  }

 private:
  // `for_each_term` calls add(factor, line, stride) for the multiples of lines that sum to this
  // one.
  void WriteLine(Element* to, i64 to_stride, const auto& for_each_term) const {
    for (i64 begin = 0; begin < v_.in_channels; begin += kChannelsAtOnce) {
      const i64 count = std::min(kChannelsAtOnce, v_.in_channels - begin);
      std::array<Sum, kChannelsAtOnce> sums{};
      for_each_term([&](Element factor, const Element* line, i64 stride) {
        for (i64 c = 0; c < count; ++c)
          sums[c] += Widen(factor) * Widen(line[(begin + c) * stride]);
      });
      for (i64 c = 0; c < count; ++c) Narrow(sums[c], to[(begin + c) * to_stride]);
    }
  }

  const Window& v_;
  const Element* first_;
  const Element* second_;
  Raster inputs_, outputs_, taps_;
  i64 tap_count_;
};

}  // namespace

void WriteGradient(const DirectCall& call, Pass pass, void* gradient, bool parallel) {
  const Window& v = call.window;
  const bool of_x = pass == Pass::kDataGradient;
  const i64 lines =
      v.groups * (of_x ? v.images * v.Count(&Axis::in) : v.out_channels * v.Count(&Axis::taps));
  WithFloat(call.dtype, [&]<typename Element>(Element) {
    const GradientSums<Element> sums(call);
    const auto write = [&, to = static_cast<Element*>(gradient)](i64 line) {
      of_x ? sums.WriteLineOfX(line, to) : sums.WriteLineOfW(line, to);
    };
    if (parallel) return tbb::parallel_for(i64{0}, lines, write);
    for (i64 line = 0; line < lines; ++line) write(line);
  });
}

void MendPaddedPixel(const DirectCall& call, const Point& pixel, i64 group,
                     const product::SumBlock& block, i64 row) {
  WithFloat(call.dtype, [&]<typename Element>(Element) {
    const auto& sums = std::get<product::View<Accumulator<Element>>>(block.sums);
    for (i64 j = 0; j < sums.columns; ++j) {
      if (!std::isnan(sums(row, j))) continue;
      sums(row, j) = DirectSum(call.window, static_cast<const Element*>(call.first),
                               static_cast<const Element*>(call.second), pixel,
                               static_cast<int>(group * call.window.out_channels + block.left + j));
    }
  });
}

}  // namespace hone::kernels::conv
