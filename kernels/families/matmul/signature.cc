#include "kernels/families/matmul/signature.h"

#include <absl/strings/match.h>
#include <fmt/format.h>

#include <algorithm>

#include "base/numbers.h"
#include "kernels/common/attributes.h"
#include "kernels/device/coding.h"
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

// Whether the two inputs after fp8's factors have the shapes of scales by blocks. With one block,
// those are scales by rows, unless each group has its own.
bool HasBlockScales(const v1::Problem& problem) {
  if (problem.inputs_size() < 4 || !IsFp8(problem.inputs(0).dtype())) return false;
  const int64_t steps = CeilDiv(SizeFromEnd(problem.inputs(0), 0), kBlockSide);
  const int64_t across = CeilDiv(SizeFromEnd(problem.inputs(1), 0), kBlockSide);
  const v1::Tensor& of_b = problem.inputs(3);
  const auto roles = problem.attributes().find("roles");
  const bool is_grouped =
      roles != problem.attributes().end() && absl::StrContains(roles->second, "offsets");
  return of_b.shape_size() == problem.inputs(1).shape_size() &&
         problem.inputs(2).shape_size() == 2 && SizeFromEnd(problem.inputs(2), 0) == steps &&
         SizeFromEnd(of_b, 1) == steps && SizeFromEnd(of_b, 0) == across &&
         (steps > 1 || across > 1 || is_grouped);
}

Status CheckOffsets(const v1::Problem& problem, const v1::Tensor& offsets) {
  const v1::Tensor& a = problem.inputs(0);
  const v1::Tensor& b = problem.inputs(1);
  if (a.shape_size() != 2 || b.shape_size() != 3 || b.shape(0) == 0)
    return BadInput(
        "they divide the rows of a matrix among one or more matrices, so {} and {} do "
        "not fit",
        TensorText(a), TensorText(b));
  if (ElementBytes(a.dtype()) > 2 || a.dtype() == v1::DTYPE_I8)
    return BadInput("they are for f16, bf16 and fp8, not {}", NameOf(a.dtype()));
  if (a.shape(0) > INT32_MAX) return BadInput("they reach no further than 2^31 rows");
  HONE_RETURN_IF_ERROR(CheckLike(offsets, MakeTensor(v1::DTYPE_I32, {b.shape(0)})));
  return IsRowMajor(offsets) ? OkStatus() : BadInput("they must be contiguous");
}

Status CheckReading(const v1::Problem& problem, const Roles& roles) {
  if (const std::optional<int> offsets = roles["offsets"])
    HONE_RETURN_IF_ERROR(Within("offsets", CheckOffsets(problem, problem.inputs(*offsets))));
  const v1::DType dtype = problem.inputs(0).dtype();
  if (dtype == v1::DTYPE_U8) return OkStatus();  // OutputTypes refuses it.
  for (const bool of_b : {false, true}) {
    HONE_RETURN_IF_ERROR(
        Within(of_b ? "B" : "A", CodingOf(problem, SlotsOfFactor(roles, of_b), dtype).status()));
  }
  if (roles["block_scale_b"] && !roles["offsets"] &&
      (problem.inputs(1).shape_size() != 2 ||
       (IsFp8(dtype) && problem.inputs(0).shape_size() != 2)))
    return BadInput("a quantised factor must be one matrix; flatten its leading dimensions");
  return OkStatus();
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
  const bool by_blocks = HasBlockScales(problem);
  if (type(1) == v1::DTYPE_U8) {
    add("block_scale_b", true);
    add("block_zero_b", type(3) == v1::DTYPE_U8);
  } else if (by_blocks) {
    add("block_scale_a", true);
    add("block_scale_b", true);
  } else {
    add("scale_a", scaled);
    add("scale_b", scaled);
  }
  add("offsets", false);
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
  HONE_RETURN_IF_ERROR(CheckReading(problem, roles));
  const bool scaled = roles["scale_a"] || roles["scale_b"];
  if (scaled && ElementBytes(dtype) > 1) return BadInput("scales: they are for fp8 and i8");
  if ((scaled || IsFp8(dtype)) && !(roles["scale_a"] && roles["scale_b"]) &&
      !(roles["block_scale_a"] && roles["block_scale_b"]))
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

product::CodedSlots SlotsOfFactor(const Roles& roles, bool of_b) {
  if (!of_b) return {.values = 0, .scales = roles["block_scale_a"], .is_weight = false};
  return {1, roles["block_scale_b"], roles["block_zero_b"], true, false};
}

v1::Tensor LogicalB(const v1::Problem& problem) {
  const v1::Tensor& b = problem.inputs(1);
  const Roles roles = RolesOf(problem);
  const bool has_nibbles = b.dtype() == v1::DTYPE_U8 && roles["block_scale_b"];
  if (!has_nibbles && !roles["offsets"]) return b;
  return Canonical(MakeTensor(has_nibbles ? problem.inputs(0).dtype() : b.dtype(),
                              {SizeFromEnd(b, 1) * (has_nibbles ? 2 : 1), SizeFromEnd(b, 0)}))
      .value_or(b);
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

Status CheckTerms(const v1::Problem& problem) {
  const Roles roles = RolesOf(problem);
  const v1::Tensor& output = problem.outputs(0);
  for (int slot = product::kFirstTermSlot; slot < problem.inputs_size(); ++slot) {
    const v1::Tensor& term = problem.inputs(slot);
    std::string name(roles.OfSlot(slot));
    if (std::ranges::count(kReadingRoles, name) > 0) continue;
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
    return BadInput(
        "a scale is one value, or has the shape [m,1] for A and [1,n] for B; fp8's may also be "
        "[m,k/128] and [k/128,n/128]");
  }
  HONE_ASSIGN_OR_RETURN(const std::optional<Op> activation, product::ActivationOf(problem));
  if (output.dtype() == v1::DTYPE_I32 && activation && activation != Op::kRelu)
    return BadInput("activation: an i32 output takes only relu; give scales for a float one");
  return OkStatus();
}

}  // namespace hone::kernels::matmul
