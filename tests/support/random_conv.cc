#include "tests/support/random_conv.h"

#include <fmt/format.h>

#include <cmath>

#include "base/numbers.h"
#include "client/formats/workload.h"
#include "kernels/families/builtin.h"
#include "kernels/families/conv/describe.h"
#include "kernels/families/conv/settings.h"
#include "tests/support/check.h"
#include "tests/support/random_inputs.h"
#include "tuning/problem/tensor.h"

namespace hone::test {
namespace {

// Channels-last is the order of its dimensions. Mostly that is the order in memory too, with no
// gaps.
v1::Tensor RandomImages(Dice& dice, v1::DType dtype, int64_t outer, conv::Sizes shape,
                        int64_t channels) {
  shape.insert(shape.begin(), outer);
  shape.push_back(channels);
  const size_t last = shape.size() - 1;
  const bool planar = dice.OneIn(8);
  const int64_t gap = dice.OneIn(6) ? dice.Of({1, 8}) : 0;
  conv::Sizes strides(shape.size());
  int64_t next = 1;
  const auto place = [&](size_t i) { next = (strides[i] = next) * shape[i] + gap; };
  if (!planar) place(last);
  for (size_t i = last - 1; i > 0; --i) place(i);
  if (planar) place(last);
  place(0);
  v1::Tensor tensor = MakeTensor(dtype, shape, strides);
  tensor.set_alignment(dice.OneIn(10) ? ElementBytes(dtype) : 16 << dice.Below(5));
  return tensor;
}

void SetRandomPass(Dice& dice, const v1::Tensor& x, const v1::Tensor& w, const v1::Tensor& y,
                   v1::Problem& problem) {
  auto& attributes = *problem.mutable_attributes();
  const std::string pass = attributes["pass"] =
      dice.OneIn(4) ? dice.Of({"dgrad", "dgrad", "wgrad"}) : "forward";
  *problem.add_inputs() = pass == "dgrad" ? y : x;
  *problem.add_inputs() = pass == "wgrad" ? y : w;
  const v1::Tensor& gradient = pass == "dgrad" ? x : w;
  *problem.add_outputs() = pass == "forward" ? y : gradient;
  if (pass == "forward" && dice.OneIn(3)) {
    if (!dice.OneIn(4)) *problem.add_inputs() = MakeTensor(w.dtype(), {w.shape(0)});
    attributes["activation"] = dice.Of({"none", "relu", "gelu", "gelu_tanh", "silu"});
  }
}

}  // namespace

v1::Problem RandomConv(Dice& dice, int64_t pixels, int64_t channels) {
  v1::Problem problem;
  problem.set_operation("conv");
  problem.mutable_numerics()->set_tf32(!dice.OneIn(3));
  const int rank = dice.Of({1, 2, 2, 2, 3});
  const bool unstrided = dice.OneIn(3);
  const bool pointwise = dice.OneIn(12);
  conv::Sizes in, out, taps, stride, pad, dilation;  // NOLINT(readability-isolate-declaration)
  for (int i = 0; i < rank; ++i) {
    taps.push_back(pointwise ? 1 : dice.Of({1, 2, 3, 3, 3, rank < 3 ? 5 : 1, rank < 3 ? 7 : 2}));
    stride.push_back(unstrided || pointwise ? 1 : dice.Of({1, 2, 2, 3}));
    pad.push_back(pointwise ? 0 : dice.Below(4));
    dilation.push_back(dice.Of({1, 1, 1, 1, 2, 3}));
    const int64_t lost = (taps[i] - 1) * dilation[i] - 2 * pad[i];
    in.push_back(std::max<int64_t>(lost, 0) + 1 +
                 dice.Below(std::lround(std::pow(pixels, 1.0 / rank))));
    out.push_back((in[i] - lost - 1) / stride[i] + 1);
  }
  auto& attributes = *problem.mutable_attributes();
  const int64_t groups = dice.Of({1, 1, 1, 1, 1, 2, 3, 20});
  attributes["groups"] = std::to_string(groups);
  attributes["stride"] = conv::SizesText(stride);
  attributes["pad"] = conv::SizesText(pad);
  attributes["dilation"] = conv::SizesText(dilation);

  const auto width = [&] {
    if (groups > 3 || dice.OneIn(5)) return dice.Of<int64_t>({1, 2, 3, 4});
    return RoundUp(1 + dice.Below(channels), dice.Of<int64_t>({1, 2, 8, 8, channels / 2}));
  };
  const int64_t c = width();
  const int64_t k = width();
  const int64_t n = 1 + dice.Below(4);
  const v1::DType dtype =
      dice.Of({v1::DTYPE_F16, v1::DTYPE_F16, v1::DTYPE_F16, v1::DTYPE_BF16, v1::DTYPE_BF16,
               v1::DTYPE_BF16, v1::DTYPE_F32, v1::DTYPE_F32, v1::DTYPE_F64});
  const v1::Tensor x = RandomImages(dice, dtype, n, in, groups * c);
  const v1::Tensor w = RandomImages(dice, dtype, groups * k, taps, c);
  const v1::Tensor y = RandomImages(dice, dtype, n, out, groups * k);
  SetRandomPass(dice, x, w, y, problem);
  return problem;
}

std::vector<Candidates> RandomConvolutions(const v1::Environment& gpu, int first_seed, int count) {
  const Registry registry = BuiltinFamilies();
  std::vector<Candidates> cases;
  for (int seed = first_seed; seed < first_seed + count; ++seed) {
    Dice dice(seed);
    const v1::Problem problem = RandomConv(dice, dice.OneIn(4) ? 8000 : 1000, 128);
    cases.push_back({registry.Find(problem, gpu).value(), {}});
    auto& [instance, strategies] = cases.back();
    for (const char* name : {"hopper", "patch", "portable", "simple"}) {
      if (name == std::string_view("simple") && !strategies.empty() && !dice.OneIn(6)) break;
      if (const auto strategy = RandomStrategy(dice, instance, name, 7))
        strategies.push_back(*strategy);
    }
  }
  return cases;
}

void CheckSpreadInConvolutions(Rig& rig, int part) {
  Dice dice(part);
  std::vector<Candidates> cases;
  const auto add = [&](const v1::Problem& problem) {
    cases.push_back(EveryStrategy(rig.InstanceOf(problem)));
  };
  for (const char* layer : {"conv c=16 size=12x12 k=16 filter=7 pad=3 groups=16 dtype=f16",
                            "conv c=3 size=20x20 k=16 filter=7 stride=2 pad=3 dtype=bf16",
                            "conv c=24 size=9x9 k=12 filter=3 pad=1 groups=3 dtype=f16",
                            "conv c=64 size=9x9 k=64 filter=3 groups=16 dtype=bf16 activation=relu",
                            "conv c=72 size=9x9 k=40 filter=3 dtype=f16 channels=first bias=true",
                            "conv pass=dgrad c=8 size=9x9 k=8 filter=3 stride=2 pad=1 dtype=f16",
                            "conv pass=wgrad c=70 size=5x5 k=2 filter=3 pad=1"})
    if (part == 0) add(Value(ParseProblem(layer)));
  for (int i = 0; part > 0 && i < 10; ++i) add(RandomConv(dice, 16, 8));
  rig.Compile(cases);
  for (const auto& [instance, strategies] : cases) {
    CheckSpreadOfNonFinites(rig, dice, instance, 0);
    // The second input meets the padding, whose zeros a GPU multiplies.
    const conv::Convolution conv = conv::ConvolutionOf(instance.problem());
    const bool padded = conv.pass == conv::Pass::kDataGradient ||
                        std::ranges::any_of(conv.window.axes, &conv::Axis::pad);
    if (!padded || rig.environment().kind() == v1::DEVICE_KIND_CPU)
      CheckSpreadOfNonFinites(rig, dice, instance, 1);
  }
}

}  // namespace hone::test
