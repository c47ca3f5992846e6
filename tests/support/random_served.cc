#include "tests/support/random_served.h"

#include "tests/support/hopper.h"

namespace hone::test {
namespace {

// Now and then, some of the matrices get gaps or a poor alignment.
v1::Problem Disturbed(Dice& dice, const std::string& line) {
  v1::Problem problem = Value(OnHopper(line)).problem();
  if (!dice.OneIn(4)) return problem;
  for (v1::Tensor& input : *problem.mutable_inputs()) {
    if (input.shape_size() > 1 && dice.OneIn(3))
      input = RandomLines(dice, input.dtype(), {input.shape().begin(), input.shape().end()});
  }
  return problem;
}

}  // namespace

v1::Problem RandomServedProduct(Dice& dice, int64_t rows, int64_t longest) {
  const auto size = [&](int64_t unit) { return unit * (1 + dice.Below(longest / unit)); };
  const int64_t m = 1 + dice.Below(dice.OneIn(2) ? 32 : rows);
  const int64_t n = size(dice.Of({1, 16, 16, 16}));
  std::string line = fmt::format("matmul m={} n={} ", m, n);
  const char* const half = dice.Of({"bf16", "f16"});
  const int64_t form = dice.Below(3);
  if (const int group = dice.Of({32, 64, 128}); form == 0) {
    line += fmt::format("k={} dtype={} weights=int4 group={}", size(group), half, group);
    if (dice.OneIn(2)) line += " zeros=false";
  } else if (form == 1) {
    line += fmt::format("k={} dtype=fp8 scales=block", 128 + size(dice.Of({16, 128})));
  } else {
    const char* const layout = dice.Of({"nt", "nt", "nn"});
    line += fmt::format("k={} dtype={} layout={}", size(8), half, layout);
  }
  if (form == 2 || dice.OneIn(3)) line += fmt::format(" experts={}", dice.Of({1, 3, 8, 70}));
  line += dice.Of({"", "", " bias=true", " out_dtype=f32", " epilogue=silu(acc+bias)*other"});
  return Disturbed(dice, line);
}

v1::Problem RandomExperts(Dice& dice, int64_t tokens, int64_t longest) {
  const std::string weights = dice.Of({"", "", "", " weights=int4 group=32", " weights=fp8"});
  const int64_t unit = weights.empty() ? dice.Of({1, 8, 64, 64}) : 128;
  const auto size = [&] { return unit * (1 + dice.Below(longest / unit)); };
  const std::array sizes = {1 + dice.Below(dice.OneIn(2) ? 8 : tokens), size(), size(),
                            dice.Of<int64_t>({1, 4, 8, 70}), dice.Of<int64_t>({1, 2, 9})};
  std::string line = fmt::format("experts tokens={} hidden={} inner={} experts={} top={}{}",
                                 sizes[0], sizes[1], sizes[2], sizes[3], sizes[4], weights);
  line += dice.Of({" dtype=bf16", " dtype=f16", weights.empty() ? " dtype=f32" : " dtype=bf16"});
  line += dice.Of({"", "", " activation=gelu", " activation=relu"});
  return Disturbed(dice, line);
}

}  // namespace hone::test
