#include "kernels/product/coding.h"

#include "base/numbers.h"
#include "kernels/common/attributes.h"
#include "kernels/common/parameters.h"
#include "kernels/device/coding.h"
#include "tuning/problem/names.h"
#include "tuning/problem/tensor.h"

namespace hone::kernels::product {

Term LinesTerm(const v1::Problem& problem, int slot, bool k_is_last) {
  const v1::Tensor& tensor = *TensorsOf(problem).at(slot);
  const int rank = tensor.shape_size();
  const Strides strides{rank > 2 && tensor.shape(0) > 1 ? tensor.strides(0) : 0,
                        tensor.strides(rank - 2), tensor.strides(rank - 1)};
  return {{slot, tensor.dtype(), tensor.alignment()}, k_is_last ? strides : strides.Transposed()};
}

StatusOr<std::optional<Coding>> CodingOf(const v1::Problem& problem, const CodedSlots& slots,
                                         v1::DType unpacked) {
  const v1::Tensor& values = problem.inputs(slots.values);
  const bool has_nibbles = values.dtype() == v1::DTYPE_U8;
  if (slots.zeros && !has_nibbles) return BadInput("only 4-bit weights, as u8, have zeros");
  if (!slots.scales) {
    if (has_nibbles) return BadInput("u8 holds 4-bit weights, which need their scales");
    return std::nullopt;
  }
  if (!has_nibbles && !IsFp8(values.dtype()))
    return BadInput("scales by blocks are for fp8, and for 4-bit weights as u8");
  if (has_nibbles && (!IsFloat(unpacked) || ElementBytes(unpacked) != 2))
    return BadInput("4-bit weights multiply f16 or bf16, not {}", NameOf(unpacked));

  const v1::Tensor& scales = problem.inputs(*slots.scales);
  const int rank = values.shape_size();
  if (rank < 2 || rank > 3 || scales.shape_size() != rank)
    return BadInput("{} and its scales {} must both be matrices", TensorText(values),
                    TensorText(scales));
  const int k_axis = rank - (slots.k_is_last ? 1 : 2);
  const int line_axis = rank - (slots.k_is_last ? 2 : 1);
  const int64_t k = values.shape(k_axis) * (has_nibbles ? 2 : 1);
  const int64_t groups = scales.shape(k_axis);
  if (has_nibbles &&
      (groups == 0 || k % groups != 0 || !IsOneOf(static_cast<int>(k / groups), {32, 64, 128})))
    return BadInput("{} has {} values a line and {} scales for them; a group must be 32, 64 or 128",
                    TensorText(values), k, groups);

  Coding coding{.scales = LinesTerm(problem, *slots.scales, slots.k_is_last),
                .lines = slots.is_weight && !has_nibbles ? kBlockSide : 1,
                .depth = has_nibbles ? static_cast<int>(k / groups) : kBlockSide};
  std::vector<int64_t> shape(values.shape().begin(), values.shape().end());
  shape[k_axis] = CeilDiv(k, coding.depth);
  shape[line_axis] = CeilDiv(shape[line_axis], coding.lines);
  HONE_RETURN_IF_ERROR(Within(
      "its scales", CheckLike(scales, MakeTensor(has_nibbles ? unpacked : v1::DTYPE_F32, shape))));
  if (!slots.zeros) return coding;
  HONE_RETURN_IF_ERROR(Within(
      "its zeros", CheckLike(problem.inputs(*slots.zeros), MakeTensor(v1::DTYPE_U8, shape))));
  coding.zeros = LinesTerm(problem, *slots.zeros, slots.k_is_last);
  return coding;
}

}  // namespace hone::kernels::product
