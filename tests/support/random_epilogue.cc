#include "tests/support/random_epilogue.h"

#include <fmt/format.h>

#include "kernels/product/notation.h"
#include "tests/support/random_conv.h"
#include "tests/support/random_matmul.h"
#include "tuning/problem/tensor.h"

namespace hone::test {
namespace {

std::string RandomFormula(Dice& dice, int depth) {
  if (depth == 0) return dice.Of({"acc", "acc", "acc", "p", "q", "r", "0.3", "-2", "1e3"});
  const std::string a = RandomFormula(dice, depth - 1);
  const auto other = [&] { return RandomFormula(dice, static_cast<int>(dice.Below(depth))); };
  if (dice.OneIn(3)) {
    return fmt::format("{}({})",
                       dice.Of({"relu", "gelu", "gelu_tanh", "silu", "sigmoid", "tanh", "erf",
                                "exp", "log", "sqrt", "rsqrt", "abs", "-", "f16", "bf16"}),
                       a);
  }
  const std::string b = other();
  if (dice.OneIn(8)) return fmt::format("{}({},{})", dice.Of({"min", "max"}), a, b);
  if (!dice.OneIn(5)) return fmt::format("({}{}{})", a, dice.Of({'+', '-', '*', '*', '/'}), b);
  const std::string condition = a + dice.Of({"<", "<=", ">", ">=", "==", "!="}) + b;
  const std::string chosen = other();
  return fmt::format("where({},{},{})", condition, chosen, other());
}

// Keeps the factors, their scales and the output.
void Fuse(Dice& dice, v1::Problem& problem) {
  auto& attributes = *problem.mutable_attributes();
  for (const char* name : {"alpha", "beta", "activation"}) attributes.erase(name);
  const int kept = ElementBytes(problem.inputs(0).dtype()) == 1 ? 4 : 2;
  problem.mutable_inputs()->DeleteSubrange(kept, problem.inputs_size() - kept);

  const v1::Tensor output = problem.outputs(0);
  const auto random_type = [&] {
    const v1::DType narrow = dice.Of({v1::DTYPE_F16, v1::DTYPE_BF16, v1::DTYPE_F32});
    return output.dtype() == v1::DTYPE_F64 ? v1::DTYPE_F64 : narrow;
  };
  const std::vector<int64_t> whole(output.shape().begin(), output.shape().end());
  std::string& text = attributes["epilogue"] = "acc+" + RandomFormula(dice, 3);
  while (problem.outputs_size() < 3 && dice.OneIn(3)) {
    text += ",1*" + RandomFormula(dice, 2);
    *problem.add_outputs() = MakeTensor(random_type(), whole);
  }
  const bool is_conv = problem.operation() == "conv";
  for (size_t i = kernels::product::Notation::Parse(text).value().inputs.size(); i > 0; --i) {
    std::vector<int64_t> shape = whole;
    const bool by_pixel = dice.OneIn(2);
    for (int64_t& size : shape) {
      if (is_conv && &size != &shape.front() && &size != &shape.back() ? !by_pixel : dice.OneIn(3))
        size = 1;
    }
    *problem.add_inputs() = MakeTensor(random_type(), shape);
  }
}

}  // namespace

std::vector<v1::Problem> RandomlyFused(int count, int64_t longest) {
  std::vector<v1::Problem> problems;
  for (Dice dice(0); std::ssize(problems) < count;) {
    const bool is_conv = problems.size() % 2 == 1;
    v1::Problem problem = is_conv ? RandomConv(dice, longest, 16) : RandomMatmul(dice, longest);
    if (is_conv ? problem.attributes().at("pass") != "forward"
                : problem.outputs(0).dtype() == v1::DTYPE_I32)
      continue;
    Fuse(dice, problem);
    problems.push_back(std::move(problem));
  }
  return problems;
}

}  // namespace hone::test
