#include "kernels/families/matmul/signature.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>

#include "tuning/problem/names.h"
#include "tuning/problem/tensor.h"

namespace hone::matmul {
namespace {

// By Activation.
constexpr auto kActivations =
    std::to_array<std::string_view>({"none", "relu", "gelu", "gelu_tanh", "silu"});

// The size of the i-th dimension from the end, as broadcasting sees it.
int64_t SizeFromEnd(const v1::Tensor& tensor, int i) {
  return i < tensor.shape_size() ? tensor.shape(tensor.shape_size() - 1 - i) : 1;
}

Status CheckTerm(const v1::Tensor& term, v1::DType dtype, const v1::Tensor& output) {
  if (term.dtype() != dtype)
    return BadInput("it is {}, and must be {}", TensorText(term), NameOf(dtype));
  return Broadcast(term, output).status();
}

}  // namespace

StatusOr<Roles> RolesOf(const v1::Problem& problem) {
  const int count = problem.inputs_size();
  if (count < 2) return BadInput("it takes 2 inputs or more, not {}", count);
  const v1::DType dtype = problem.inputs(0).dtype();
  Roles roles;
  int next = 2;
  if (IsFp8(dtype) ||
      (dtype == v1::DTYPE_I8 && count > 2 && problem.inputs(2).dtype() == v1::DTYPE_F32)) {
    roles.scale_a = next++;
    roles.scale_b = next++;
    if (next > count)
      return BadInput("the f32 scales of A and B must follow {} factors", NameOf(dtype));
  }
  if (problem.attributes().contains("beta")) roles.addend = next++;
  if (next > count) return BadInput("beta needs one more input, which it multiplies");
  if (next < count) roles.bias = next++;
  if (next < count)
    return BadInput("it takes at most {} inputs here, not {}; an addend needs beta", next, count);
  return roles;
}

StatusOr<std::vector<int64_t>> OutputShape(const v1::Tensor& a, const v1::Tensor& b) {
  const auto mismatch = [&](const std::string& why) {
    return BadInput("cannot multiply {} by {}: {}", TensorText(a), TensorText(b), why);
  };
  if (a.shape().empty() || b.shape().empty())
    return mismatch("a scalar has no dimension to sum over");
  const int64_t b_rows = SizeFromEnd(b, b.shape_size() > 1 ? 1 : 0);
  if (SizeFromEnd(a, 0) != b_rows) {
    return mismatch(fmt::format("the shapes are mismatched, with {} columns against {} rows",
                                SizeFromEnd(a, 0), b_rows));
  }

  std::vector<int64_t> shape;
  for (int i = std::max(a.shape_size(), b.shape_size()) - 1; i >= 2; --i) {
    const int64_t ours = SizeFromEnd(a, i);
    const int64_t theirs = SizeFromEnd(b, i);
    if (ours != theirs && ours != 1 && theirs != 1)
      return mismatch(fmt::format("the batch sizes {} and {} are mismatched", ours, theirs));
    shape.push_back(ours == 1 ? theirs : ours);
  }
  if (a.shape_size() > 1) shape.push_back(SizeFromEnd(a, 1));
  if (b.shape_size() > 1) shape.push_back(SizeFromEnd(b, 0));
  return shape;
}

StatusOr<std::vector<v1::DType>> OutputTypes(v1::DType a, v1::DType b, bool scaled) {
  using Types = std::vector<v1::DType>;
  if (!IsFloat(a) && !IsFp8(a) && a != v1::DTYPE_I8)
    return BadInput("it takes f16, bf16, f32, f64, fp8 or i8, not {}", NameOf(a));
  if (a != b && !(IsFp8(a) && IsFp8(b)))
    return BadInput("cannot multiply {} by {}: the dtypes differ; convert one", NameOf(a),
                    NameOf(b));
  if (scaled) return Types{v1::DTYPE_BF16, v1::DTYPE_F16, v1::DTYPE_F32};
  if (a == v1::DTYPE_I8) return Types{v1::DTYPE_I32};
  return ElementBytes(a) == 2 ? Types{a, v1::DTYPE_F32} : Types{a};
}

StatusOr<v1::Tensor> Broadcast(const v1::Tensor& tensor, const v1::Tensor& output) {
  v1::Tensor wide = tensor;
  *wide.mutable_shape() = output.shape();
  wide.clear_strides();
  const int added = output.shape_size() - tensor.shape_size();
  bool fits = added >= 0;
  for (int i = 0; fits && i < output.shape_size(); ++i) {
    const bool repeated = i < added || tensor.shape(i - added) == 1;
    fits = repeated || tensor.shape(i - added) == output.shape(i);
    wide.add_strides(repeated ? 0 : tensor.strides(i - added));
  }
  if (fits) return wide;
  return BadInput("{} does not broadcast to the output, {}", TensorText(tensor),
                  TensorText(output));
}

StatusOr<Activation> ActivationOf(const v1::Problem& problem) {
  const auto given = problem.attributes().find("activation");
  if (given == problem.attributes().end()) return Activation::kNone;
  const auto* const found = std::ranges::find(kActivations, given->second);
  if (found == kActivations.end())
    return BadInput("activation: '{}' is not one of {}", given->second,
                    fmt::join(kActivations, ", "));
  return static_cast<Activation>(found - kActivations.begin());
}

Status CheckTerms(const v1::Problem& problem) {
  HONE_ASSIGN_OR_RETURN(const Roles roles, RolesOf(problem));
  const v1::Tensor& output = problem.outputs(0);
  for (const auto& [name, slot, dtype] :
       {std::tuple("the scale of A", roles.scale_a, v1::DTYPE_F32),
        {"the scale of B", roles.scale_b, v1::DTYPE_F32},
        {"the addend", roles.addend, output.dtype()},
        {"the bias", roles.bias, output.dtype()}}) {
    if (slot) HONE_RETURN_IF_ERROR(Within(name, CheckTerm(problem.inputs(*slot), dtype, output)));
  }
  // With a square output, a vector of A's scales would pass for one of B's.
  if (roles.scale_a && roles.scale_b && problem.inputs(0).shape_size() > 1 &&
      problem.inputs(1).shape_size() > 1 &&
      (SizeFromEnd(problem.inputs(*roles.scale_a), 0) != 1 ||
       SizeFromEnd(problem.inputs(*roles.scale_b), 1) != 1)) {
    return BadInput("a scale is one value, or has the shape [m,1] for A and [1,n] for B");
  }
  HONE_ASSIGN_OR_RETURN(const Activation activation, ActivationOf(problem));
  if (output.dtype() == v1::DTYPE_I32 && activation > Activation::kRelu)
    return BadInput("activation: an i32 output takes only relu; give scales for a float one");
  return OkStatus();
}

}  // namespace hone::matmul
