#include "tests/support/random_matmul.h"

#include "base/numbers.h"
#include "kernels/families/builtin.h"
#include "tuning/problem/tensor.h"

namespace hone::test {
namespace {

using Sizes = std::vector<int64_t>;

// Mostly as a framework would make it, so that the fast paths are taken too.
v1::Tensor RandomMatrices(Dice& dice, v1::DType dtype, Sizes shape, bool likely_rows) {
  const size_t rank = shape.size();
  const int64_t size = ElementBytes(dtype);
  const bool aligned = !dice.OneIn(3);
  const size_t along = likely_rows == dice.OneIn(3) ? rank - 2 : rank - 1;
  const size_t across = 2 * rank - 3 - along;
  Sizes strides(rank);
  strides[along] = dice.OneIn(16) ? 2 : 1;
  strides[across] = shape[along] * strides[along] + dice.Below(2) * dice.Below(20);
  if (aligned) strides[across] = RoundUp(strides[across], 16 / size);
  int64_t next = strides[across] * shape[across];
  for (size_t i = rank - 2; i-- > 0; next *= shape[i]) strides[i] = next;
  v1::Tensor tensor = MakeTensor(dtype, shape, strides);
  tensor.set_alignment(static_cast<int>(aligned ? 16 << dice.Below(5) : size << dice.Below(3)));
  return tensor;
}

Sizes WithOnes(Dice& dice, Sizes shape, int64_t one_in) {
  for (int64_t& size : shape) size = dice.OneIn(one_in) ? 1 : size;
  return shape;
}

Sizes Then(Sizes batch, int64_t rows, int64_t columns) {
  batch.insert(batch.end(), {rows, columns});
  return batch;
}

void AddRandomTerms(Dice& dice, v1::Problem& problem) {
  const v1::Tensor& output = problem.outputs(0);
  const Sizes shape(output.shape().begin(), output.shape().end());
  auto& attributes = *problem.mutable_attributes();
  if (dice.OneIn(3)) attributes["alpha"] = "2";
  if (dice.OneIn(3)) {
    attributes["beta"] = "-1";
    *problem.add_inputs() = RandomMatrices(dice, output.dtype(), WithOnes(dice, shape, 8), true);
  }
  if (!dice.OneIn(3)) {
    *problem.add_inputs() =
        MakeTensor(output.dtype(), dice.OneIn(3) ? WithOnes(dice, shape, 2) : Sizes{shape.back()});
  }
  attributes["activation"] = output.dtype() == v1::DTYPE_I32
                                 ? dice.Of({"none", "relu"})
                                 : dice.Of({"none", "relu", "gelu", "gelu_tanh", "silu"});
}

}  // namespace

v1::Problem RandomMatmul(Dice& dice, int64_t longest) {
  const v1::DType a = dice.Of({v1::DTYPE_F16, v1::DTYPE_BF16, v1::DTYPE_F16, v1::DTYPE_BF16,
                               v1::DTYPE_BF16, v1::DTYPE_F32, v1::DTYPE_F32, v1::DTYPE_F64,
                               v1::DTYPE_I8, v1::DTYPE_I8, v1::DTYPE_F8E4M3, v1::DTYPE_F8E5M2});
  const v1::DType b = IsFp8(a) ? dice.Of({v1::DTYPE_F8E4M3, v1::DTYPE_F8E5M2}) : a;
  const bool scaled = IsFp8(a) || (a == v1::DTYPE_I8 && dice.OneIn(2));
  v1::DType c = a == v1::DTYPE_I8 ? v1::DTYPE_I32 : a;
  if (scaled) c = dice.Of({v1::DTYPE_F16, v1::DTYPE_BF16});
  if (ElementBytes(c) == 2 && dice.OneIn(6)) c = v1::DTYPE_F32;

  const auto side = [&] {
    const int64_t size = 1 + dice.Below(dice.OneIn(4) ? 20 : longest);
    return dice.OneIn(2) ? size : RoundUp(size, 16);
  };
  const int64_t m = side();
  const int64_t n = side();
  const int64_t k = side();
  Sizes batch(dice.Of({0, 0, 0, 1, 1, 2}));
  for (int64_t& size : batch) size = 2 + dice.Below(3);
  const Sizes a_batch = WithOnes(dice, batch, 3);
  Sizes b_batch = WithOnes(dice, batch, 3);
  for (size_t i = 0; i < batch.size(); ++i) b_batch[i] = a_batch[i] == 1 ? batch[i] : b_batch[i];

  v1::Problem problem;
  problem.set_operation("matmul");
  problem.mutable_numerics()->set_tf32(dice.OneIn(2));
  *problem.add_inputs() = RandomMatrices(dice, a, Then(a_batch, m, k), true);
  *problem.add_inputs() = RandomMatrices(dice, b, Then(b_batch, k, n), false);
  *problem.add_outputs() = RandomMatrices(dice, c, Then(batch, m, n), true);
  if (scaled) {
    *problem.add_inputs() = MakeTensor(v1::DTYPE_F32, WithOnes(dice, Then(batch, m, 1), 2));
    *problem.add_inputs() = MakeTensor(v1::DTYPE_F32, WithOnes(dice, Then(batch, 1, n), 2));
  }
  if (dice.OneIn(3)) AddRandomTerms(dice, problem);
  return problem;
}

std::vector<Candidates> RandomProducts(const v1::Environment& gpu, int first_seed, int count) {
  const Registry registry = BuiltinFamilies();
  std::vector<Candidates> cases;
  for (int seed = first_seed; seed < first_seed + count; ++seed) {
    Dice dice(seed);
    const v1::Problem problem = RandomMatmul(dice, dice.OneIn(3) ? 2500 : 500);
    cases.push_back({registry.Find(problem, gpu).value(), {}});
    for (const char* name :
         {"hopper", "hopper", "portable", "portable", dice.OneIn(4) ? "simple" : "gemv"}) {
      if (const auto strategy = RandomStrategy(dice, cases.back().instance, name, 3))
        cases.back().strategies.push_back(*strategy);
    }
  }
  return cases;
}

}  // namespace hone::test
