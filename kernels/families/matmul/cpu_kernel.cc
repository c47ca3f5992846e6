#include "kernels/families/matmul/cpu_kernel.h"

#include <oneapi/tbb/parallel_for.h>

#include <algorithm>
#include <atomic>

#include "base/numbers.h"
#include "kernels/families/matmul/cpu_micro.h"
#include "tuning/plan.h"

namespace hone::matmul {
namespace {

// Lays `count` lines out as panels of `width`, each step of k after the other, padded with zeros.
template <typename Element, typename Sum>
void Pack(const Element* from, i64 line_stride, i64 k_stride, i64 count, i64 depth, i64 width,
          Sum* to) {
  for (i64 first = 0; first < count; first += width, to += depth * width) {
    const i64 lines = std::min(width, count - first);
    const Element* const panel = from + first * line_stride;
    if (lines < width) std::fill_n(to, depth * width, Sum{});
    if (line_stride == 1) {  // Spelled out, so that the compiler copies whole vectors.
      for (i64 k = 0; k < depth; ++k) {
        for (i64 i = 0; i < lines; ++i) to[k * width + i] = Widen(panel[k * k_stride + i]);
      }
    } else {
      for (i64 k = 0; k < depth; ++k) {
        for (i64 i = 0; i < lines; ++i)
          to[k * width + i] = Widen(panel[k * k_stride + i * line_stride]);
      }
    }
  }
}

template <typename Element>
class Blocked {
  using Sum = Accumulator<Element>;

 public:
  Blocked(const Element* a, const Element* b, Element* c, const CpuCall& call)
      : a_(a),
        b_(b),
        c_(c),
        call_(call),
        micro_(call.vectors != 0 ? VectorMicroKernel<Sum>() : PortableMicroKernel<Sum>()) {}

  void Run(char* workspace) const {
    const Shape& s = call_.shape;
    const i64 rows = CeilDiv(s.m, call_.block_m);
    const i64 columns = CeilDiv(s.n, call_.block_n);
    std::atomic<i64> next = 0;
    const auto work = [&](i64 thread) {
      Sum* const scratch = reinterpret_cast<Sum*>(workspace + thread * call_.scratch_bytes());
      for (i64 task = next++; task < s.batch * rows * columns; task = next++) {
        RunBlock(task / (rows * columns), task % rows * call_.block_m,
                 task / rows % columns * call_.block_n, scratch);
      }
    };
    if (call_.threads == 1) return work(0);
    tbb::parallel_for(i64{0}, call_.threads, work);
  }

 private:
  void RunBlock(i64 batch, i64 row, i64 column, Sum* scratch) const {
    const Shape& s = call_.shape;
    const i64 rows = std::min(call_.block_m, s.m - row);
    const i64 columns = std::min(call_.block_n, s.n - column);
    const i64 pitch = call_.block_n;
    Sum* const sums = scratch;
    Sum* const packed_b = sums + call_.block_m * pitch;
    Sum* const packed_a = packed_b + call_.block_k * call_.block_n;

    std::fill_n(sums, rows * pitch, Sum{});
    for (i64 k = 0; k < s.k; k += call_.block_k) {
      const i64 depth = std::min(call_.block_k, s.k - k);
      Pack(a_ + s.a.At(batch, row, k), s.a.row, s.a.column, rows, depth, kMicroRows, packed_a);
      Pack(b_ + s.b.At(batch, k, column), s.b.column, s.b.row, columns, depth, micro_.columns,
           packed_b);
      // One panel of B stays in L1 while the panels of A pass by from L2.
      for (i64 j = 0; j < columns; j += micro_.columns) {
        for (i64 i = 0; i < rows; i += kMicroRows) {
          micro_.add(static_cast<int>(std::min<i64>(kMicroRows, rows - i)), depth,
                     packed_a + i * depth, packed_b + j * depth, sums + i * pitch + j, pitch);
        }
      }
    }
    for (i64 i = 0; i < rows; ++i) {
      for (i64 j = 0; j < columns; ++j)
        Narrow(sums[i * pitch + j], c_[s.c.At(batch, row + i, column + j)]);
    }
  }

  const Element* a_;
  const Element* b_;
  Element* c_;
  CpuCall call_;
  MicroKernel<Sum> micro_;
};

}  // namespace

i64 CpuCall::scratch_bytes() const {
  const i64 sum_bytes = dtype == v1::DTYPE_F64 ? 8 : 4;
  return RoundUp((block_m * block_n + (block_m + block_n) * block_k) * sum_bytes, 64);
}

void RunCpuKernel(std::span<void* const> arguments) {
  const auto call = ValueOf<CpuCall>(arguments[4]);
  WithElement(static_cast<int>(call.dtype), [&]<typename Element>(Element) {
    Blocked<Element>(ValueOf<const Element*>(arguments[0]), ValueOf<const Element*>(arguments[1]),
                     ValueOf<Element*>(arguments[2]), call)
        .Run(ValueOf<char*>(arguments[3]));
  });
}

}  // namespace hone::matmul
