#include <oneapi/tbb/parallel_for.h>

#include <atomic>
#include <vector>

#include "base/numbers.h"
#include "kernels/families/conv/cpu_direct.h"
#include "kernels/families/conv/strategies.h"
#include "kernels/product/cpu/loop.h"
#include "tuning/family/plan.h"
#include "tuning/measure/trial.h"
#include "tuning/problem/tensor.h"

namespace hone::kernels::conv {
namespace {

constexpr int64_t kMostWindowBytes = 1
                                     << 20;  // Of a block's copied windows, so that L2 keeps them.

// The output's pixels come in runs that have one stride. A task is some of a run, for one group.
struct Blocked {
  product::CpuCall product;  // For a task, on one thread.
  i64 threads;
  i64 run;
  i64 runs;

  i64 size() const { return ElementBytes(static_cast<v1::DType>(product.dtype)); }
  i64 filter_bytes() const { return product.shape.n * product.shape.k * size(); }
  i64 window_bytes() const {
    return RoundUp(product.block_m * product.shape.k * size(), kMaxAlignment);
  }
  i64 thread_bytes() const {
    return window_bytes() + RoundUp(product.workspace_bytes(), kMaxAlignment);
  }
};

// The longest run, and its stride.
std::pair<int64_t, int64_t> RunOf(const Window& v) {
  if (const auto stride = PointStride(v, v.y, &Axis::out, v.images))
    return {v.images * v.Count(&Axis::out), *stride};
  if (const auto stride = PointStride(v, v.y, &Axis::out, 1)) return {v.Count(&Axis::out), *stride};
  return {v.axes[2].out, v.y.axes[2]};
}

// All runs of all groups as a batch, with dense copies of the windows and the filters.
product::Product BlockedProduct(const Convolution& conv) {
  product::Product product = OutlineOf(conv);
  product::Shape& s = product.shape;
  const auto [run, stride] = RunOf(conv.window);
  s = {s.batch * s.m / run,
       run,
       s.n,
       s.k,
       {0, s.k, 1},
       {0, 1, s.k},
       {0, stride, conv.window.y.channel}};
  return product;
}

// Returns the end of what it has written.
char* CopyChannels(const char* from, i64 stride, i64 count, i64 size, char* to) {
  if (stride == 1) return std::copy_n(from, count * size, to);
  for (i64 i = 0; i < count; ++i) to = std::copy_n(from + i * stride * size, size, to);
  return to;
}

// Returns whether any of it is padding.
bool CopyWindow(const Window& v, const Point& output, const char* group, i64 size, char* to) {
  const auto place = [&](int axis, int tap) {
    const int at =
        output.at[axis] * v.axes[axis].stride - v.axes[axis].pad + tap * v.axes[axis].dilation;
    return at < v.axes[axis].in ? at : -1;
  };
  bool padded = false;
  for (int z = 0; z < v.axes[0].taps; ++z) {
    for (int y = 0; y < v.axes[1].taps; ++y) {
      for (int x = 0; x < v.axes[2].taps; ++x) {
        const Point input{output.outer, {place(0, z), place(1, y), place(2, x)}};
        if ((input.at[0] | input.at[1] | input.at[2]) < 0) {
          to = std::fill_n(to, v.in_channels * size, 0);
          padded = true;
        } else {
          to = CopyChannels(group + v.x.At(input, 0) * size, v.x.channel, v.in_channels, size, to);
        }
      }
    }
  }
  return padded;
}

void CopyFilters(const Window& v, const char* w, i64 size, char* to) {
  const Raster taps = v.RasterOf(&Axis::taps);
  for (i64 i = 0; i < i64{v.groups} * v.out_channels * v.Count(&Axis::taps); ++i)
    to = CopyChannels(w + v.w.At(taps[i], 0) * size, v.w.channel, v.in_channels, size, to);
}

}  // namespace

Guesses CpuGuesses(const Convolution& conv, const v1::Environment& cpu, const Restriction& only) {
  if (conv.pass == Pass::kForward)
    return product::CpuGuesses({"conv", BlockedProduct(conv)}, cpu, only);
  return {{MakeStrategy(v1::STRATEGY_KIND_PARALLEL, "parallel")},
          {MakeStrategy(v1::STRATEGY_KIND_SEQUENTIAL, "sequential")}};
}

Status AddCpuStep(v1::Plan& plan, const Convolution& conv, const v1::Environment& cpu,
                  const v1::Strategy& strategy) {
  if (conv.pass != Pass::kForward) {
    AddHostCall(plan, kPlainFunction,
                {SlotArgument(0), SlotArgument(1), ScalarArgument(conv.window),
                 SlotArgument(conv.written_slot()), ScalarArgument(conv.pass),
                 ScalarArgument(conv.x.dtype), ScalarArgument(strategy.name() == "parallel")});
    return OkStatus();
  }
  const product::Product product = BlockedProduct(conv);
  HONE_ASSIGN_OR_RETURN(const product::CpuCall call, product::CpuCallOf(product, cpu, strategy));
  Blocked blocked{call, call.threads, product.shape.m, product.shape.batch / conv.window.groups};
  blocked.product.threads = blocked.product.shape.batch = 1;
  const int64_t fitting = kMostWindowBytes / std::max<int64_t>(call.shape.k * blocked.size(), 1);
  blocked.product.block_m =
      std::min<int64_t>(call.block_m, RoundUp(fitting + 1, product::kStripRows));
  plan.set_workspace_bytes(blocked.threads * blocked.thread_bytes() +
                           conv.window.groups * blocked.filter_bytes());
  AddHostCall(plan, kBlockedFunction,
              {SlotArgument(conv.x.slot), SlotArgument(conv.w.slot), ScalarArgument(conv.window),
               product::DestinationArgument(product), SlotArgument(conv.workspace_slot),
               ScalarArgument(blocked), ScalarArgument(FormulaOf(product))});
  return OkStatus();
}

void RunBlocked(std::span<void* const> arguments) {
  const auto* const x = ValueOf<const char*>(arguments[0]);
  const auto v = ValueOf<Window>(arguments[2]);
  const auto whole = ValueOf<Destination>(arguments[3]);
  auto* const workspace = ValueOf<char*>(arguments[4]);
  const auto blocked = ValueOf<Blocked>(arguments[5]);
  const auto formula = ValueOf<Formula>(arguments[6]);
  const i64 size = blocked.size();
  char* const filters = workspace + blocked.threads * blocked.thread_bytes();
  const auto* const w = ValueOf<const char*>(arguments[1]);
  CopyFilters(v, w, size, filters);
  const DirectCall direct{v, blocked.product.dtype, x, w};

  const Raster outputs = v.RasterOf(&Axis::out);
  const i64 block = blocked.product.block_m;
  const i64 blocks = CeilDiv(blocked.run, block);
  std::atomic<i64> next = 0;
  const auto work = [&](i64 thread) {
    char* const windows = workspace + thread * blocked.thread_bytes();
    product::CpuCall call = blocked.product;
    Destination part = whole;
    std::vector<i64> padded;
    for (i64 task = next++; task < blocked.runs * blocks * v.groups; task = next++) {
      const i64 group = task % v.groups;
      const i64 within = task / v.groups % blocks * block;
      const i64 first = task / v.groups / blocks * blocked.run + within;
      call.shape.m = std::min(block, blocked.run - within);
      padded.clear();
      for (i64 i = 0; i < call.shape.m; ++i) {
        if (CopyWindow(v, outputs[first + i], x + group * v.in_channels * v.x.channel * size, size,
                       windows + i * call.shape.k * size))
          padded.push_back(i);
      }
      char* const y = static_cast<char*>(whole.output.data) +
                      v.y.At(outputs[first], group * v.out_channels) * size;
      part.output.data = y;
      const auto finish = [&](const product::SumBlock& sums) {  // It has all of the task's rows.
        for (const i64 i : padded) MendPaddedPixel(direct, outputs[first + i], group, sums, i);
        if (!call.sums_in_c)
          product::WriteBlock(formula, part, {sums.sums, group, 0, sums.left}, first);
      };
      product::Multiply(call, windows, filters + group * blocked.filter_bytes(), y, finish,
                        windows + blocked.window_bytes());
    }
  };
  if (blocked.threads == 1) {
    work(0);
  } else {
    tbb::parallel_for(i64{0}, blocked.threads, work);
  }
}

void RunPlain(std::span<void* const> arguments) {
  WriteGradient({ValueOf<Window>(arguments[2]), ValueOf<v1::DType>(arguments[5]),
                 ValueOf<const void*>(arguments[0]), ValueOf<const void*>(arguments[1])},
                ValueOf<Pass>(arguments[4]), ValueOf<void*>(arguments[3]),
                ValueOf<bool>(arguments[6]));
}

}  // namespace hone::kernels::conv
