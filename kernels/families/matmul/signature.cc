#include "kernels/families/matmul/signature.h"

#include <fmt/format.h>

#include <algorithm>

#include "kernels/product/product.h"
#include "tuning/problem/names.h"
#include "tuning/problem/tensor.h"

namespace hone::kernels::matmul {
namespace {

// The size of the i-th dimension from the end, as broadcasting sees it.
int64_t SizeFromEnd(const v1::Tensor& tensor, int i) {
  return i < tensor.shape_size() ? tensor.shape(tensor.shape_size() - 1 - i) : 1;
}

Status CheckTerm(const v1::Tensor& term, v1::DType dtype, const v1::Tensor& output) {
  if (term.dtype() != dtype)
    return BadInput("it is {}, and must be {}", TensorText(term), NameOf(dtype));
  return product::Broadcast(term, output).status();
}

// Inputs with no name include scales only after factors that need or can have them, and an addend
// only with a beta.
Signature SignatureOf(const v1::Problem& problem) {
  const auto type = [&](int slot) {
    return slot < problem.inputs_size() ? problem.inputs(slot).dtype() : v1::DTYPE_UNSPECIFIED;
  };
  const bool scaled = IsFp8(type(0)) || (type(0) == v1::DTYPE_I8 && type(2) == v1::DTYPE_F32);
  Signature signature{.required = {"a", "b"}};
  const auto add = [&](const std::string& role, bool by_place) {
    (by_place ? signature.optional : signature.by_name).push_back(role);
  };
  add("scale_a", scaled);
  add("scale_b", scaled);
  if (const std::optional<product::Notation> notation = product::NotationOf(problem)) {
    for (const std::string& name : notation->inputs) add(name, true);
  } else {
    add("addend", problem.attributes().contains("beta"));
    add("bias", true);
  }
  return signature;
}

}  // namespace

Status SettleRoles(v1::Problem& problem) {
  HONE_ASSIGN_OR_RETURN(const Roles roles, Roles::Of(problem, SignatureOf(problem)));
  const v1::DType dtype = problem.inputs(0).dtype();
  const bool scaled = roles["scale_a"] || roles["scale_b"];
  if (scaled && ElementBytes(dtype) > 1) return BadInput("scales: they are for fp8 and i8");
  if ((scaled || IsFp8(dtype)) && !(roles["scale_a"] && roles["scale_b"]))
    return BadInput("the f32 scales of A and B must both follow {} factors", NameOf(dtype));
  if (problem.attributes().contains("epilogue")) {
    if (dtype == v1::DTYPE_I8 && !scaled) return BadInput("epilogue: i8 factors then need scales");
  } else if (roles["addend"]) {
    problem.mutable_attributes()->insert({"beta", "1"});
  } else if (problem.attributes().contains("beta")) {
    return BadInput("beta needs one more input, which it multiplies");
  }
  return Roles::Settle(problem, SignatureOf(problem)).status();
}

Roles RolesOf(const v1::Problem& problem) { return *Roles::Of(problem, SignatureOf(problem)); }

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

Status CheckTerms(const v1::Problem& problem) {
  const Roles roles = RolesOf(problem);
  const v1::Tensor& output = problem.outputs(0);
  for (int slot = product::kFirstTermSlot; slot < problem.inputs_size(); ++slot) {
    const v1::Tensor& term = problem.inputs(slot);
    std::string name(roles.OfSlot(slot));
    v1::DType dtype = term.dtype();
    if (name == "scale_a" || name == "scale_b") {
      name = name == "scale_a" ? "the scale of A" : "the scale of B";
      dtype = v1::DTYPE_F32;
    } else if (!problem.attributes().contains("epilogue")) {
      name.insert(0, "the ");
      dtype = output.dtype();
    }
    HONE_RETURN_IF_ERROR(Within(name, CheckTerm(term, dtype, output)));
  }
  // With a square output, a vector of A's scales would pass for one of B's.
  const std::optional<int> of_a = roles["scale_a"];
  const std::optional<int> of_b = roles["scale_b"];
  if (of_a && of_b && problem.inputs(0).shape_size() > 1 && problem.inputs(1).shape_size() > 1 &&
      (SizeFromEnd(problem.inputs(*of_a), 0) != 1 || SizeFromEnd(problem.inputs(*of_b), 1) != 1)) {
    return BadInput("a scale is one value, or has the shape [m,1] for A and [1,n] for B");
  }
  HONE_ASSIGN_OR_RETURN(const std::optional<Op> activation, product::ActivationOf(problem));
  if (output.dtype() == v1::DTYPE_I32 && activation && activation != Op::kRelu)
    return BadInput("activation: an i32 output takes only relu; give scales for a float one");
  return OkStatus();
}

}  // namespace hone::kernels::matmul
