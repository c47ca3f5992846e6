#include "tests/support/random_siblings.h"

#include "tuning/problem/tensor.h"

namespace hone::test {

v1::Problem RandomSiblings(Dice& dice, int64_t longest) {
  const v1::DType dtype = dice.Of({v1::DTYPE_BF16, v1::DTYPE_BF16, v1::DTYPE_F16, v1::DTYPE_F32});
  const auto size = [&] { return 8 * (1 + dice.Below(longest / 8)); };
  const int64_t m = 1 + dice.Below(dice.OneIn(2) ? 32 : longest);
  const int64_t k = size();
  const bool is_gated = dice.OneIn(2);
  std::vector<int64_t> widths(is_gated || dice.OneIn(3) ? 2 : 3, size());
  for (int64_t& n : widths) n = is_gated ? n : size();

  v1::Problem problem;
  problem.set_operation("matmuls");
  problem.mutable_numerics()->set_tf32(dice.OneIn(2));
  if (is_gated) (*problem.mutable_attributes())["gate"] = dice.Of({"relu", "gelu", "silu"});
  *problem.add_inputs() = MakeTensor(dtype, {m, k});
  const bool is_transposed = !dice.OneIn(3);
  for (const int64_t n : widths)
    *problem.add_inputs() =
        is_transposed ? MakeTensor(dtype, {k, n}, {1, k}) : MakeTensor(dtype, {k, n});
  if (is_gated || dice.OneIn(2)) return problem;
  for (const int64_t n : widths) *problem.add_inputs() = MakeTensor(dtype, {n});
  return problem;
}

}  // namespace hone::test
