#include <fmt/format.h>

#include <array>

#include "kernels/common/attributes.h"
#include "kernels/device/coding.h"
#include "kernels/families/experts/layer.h"
#include "kernels/product/coding.h"
#include "kernels/product/grouping.h"
#include "tuning/problem/names.h"
#include "tuning/problem/numerics.h"
#include "tuning/problem/tensor.h"
#include "tuning/problem/text.h"

namespace hone::kernels::experts {
namespace {

constexpr int kGateUpSlot = 3;
constexpr int kDownSlot = 4;
constexpr int64_t kMostExperts = 4096;  // Their counts lie in shared memory.

constexpr auto kShorthand = std::to_array<std::string_view>(
    {"tokens", "hidden", "inner", "experts", "top", "dtype", "weights", "group"});
constexpr auto kCurveNames = std::to_array<std::string_view>({"silu", "relu", "gelu", "gelu_tanh"});
constexpr std::array kCurves = {Op::kSilu, Op::kRelu, Op::kGelu, Op::kGeluTanh};
constexpr auto kForms = std::to_array<std::string_view>({"plain", "int4", "fp8"});

Signature Inputs() {
  return {.required = {"x", "indices", "shares", "gate_up", "down"},
          .optional = {"gate_up_scale", "down_scale", "gate_up_zero", "down_zero"}};
}

Status ExpandShorthand(v1::Problem& problem) {
  std::array<int64_t, 5> sizes{};
  for (size_t i = 0; i < sizes.size(); ++i) {
    HONE_ASSIGN_OR_RETURN(sizes.at(i), CountOf(problem, std::string(kShorthand.at(i))));
  }
  const auto [tokens, hidden, inner, experts, top] = sizes;
  HONE_ASSIGN_OR_RETURN(const v1::DType dtype, DTypeOf(problem));
  HONE_ASSIGN_OR_RETURN(const int form, WordOf(problem, "weights", kForms));
  const bool int4 = kForms.at(form) == "int4";
  if (!int4 && problem.attributes().contains("group"))
    return BadInput("group: it is for weights=int4");
  problem.mutable_attributes()->insert({"group", "128"});
  HONE_ASSIGN_OR_RETURN(const int64_t group, CountOf(problem, "group"));
  if (form != 0 && (group == 0 || hidden % group != 0 || inner % group != 0))
    return BadInput("weights: hidden and inner must then be multiples of {}", group);
  if (inner > product::kMaxExtent) return BadInput("inner: it is beyond 2^28");
  for (const std::string_view name : kShorthand)
    problem.mutable_attributes()->erase(std::string(name));

  std::vector tensors = {MakeTensor(dtype, {tokens, hidden}),
                         MakeTensor(v1::DTYPE_I64, {tokens, top}),
                         MakeTensor(dtype, {tokens, top})};
  // Scales of 4 bits are contiguous along the lines.
  const auto add_both = [&](v1::DType type, int64_t lines, int64_t depth, bool transposed) {
    for (const auto& [n, k] : {std::pair(2 * inner, hidden), {hidden, inner}}) {
      v1::Tensor& tensor = tensors.emplace_back(MakeTensor(type, {experts, n / lines, k / depth}));
      if (!transposed) continue;
      for (const int64_t stride : {n * (k / depth), int64_t{1}, n}) tensor.add_strides(stride);
    }
  };
  add_both(std::array{dtype, v1::DTYPE_U8, v1::DTYPE_F8E4M3}.at(form), 1, int4 ? 2 : 1, false);
  if (form != 0) add_both(int4 ? dtype : v1::DTYPE_F32, int4 ? 1 : kBlockSide, group, int4);
  if (int4) add_both(v1::DTYPE_U8, 1, group, true);
  for (const v1::Tensor& tensor : tensors) {
    HONE_ASSIGN_OR_RETURN(*problem.add_inputs(), Canonical(tensor));
  }
  return OkStatus();
}

StatusOr<Weights> WeightsOf(const v1::Problem& problem, const Roles& roles, int slot) {
  const std::string name(roles.OfSlot(slot));
  const auto coding = product::CodingOf(
      problem, {slot, roles[name + "_scale"], roles[name + "_zero"]}, problem.inputs(0).dtype());
  if (!coding.ok()) return Within(name, coding.status());
  return Weights{product::LinesTerm(problem, slot, true), *coding};
}

Status CheckRouting(const v1::Problem& problem) {
  const v1::Tensor& x = problem.inputs(0);
  const v1::Tensor& indices = problem.inputs(1);
  const v1::Tensor& shares = problem.inputs(2);
  if (x.shape_size() != 2 || x.dtype() > v1::DTYPE_F32)
    return BadInput("x: it is {}, and must be [tokens,hidden] in f16, bf16 or f32", TensorText(x));
  if (indices.shape_size() != 2 || indices.shape(0) != x.shape(0) || indices.shape(1) == 0 ||
      (indices.dtype() != v1::DTYPE_I32 && indices.dtype() != v1::DTYPE_I64))
    return BadInput("indices: they are {}, and must be [{},top] in i32 or i64", TensorText(indices),
                    x.shape(0));
  if (ElementCount(indices) > product::kMaxExtent) return BadInput("indices: there are over 2^28");
  const v1::DType dtype = shares.dtype() <= v1::DTYPE_F32 ? shares.dtype() : x.dtype();
  return Within("shares", CheckLike(shares, MakeTensor(dtype, {x.shape(0), indices.shape(1)})));
}

Status CheckWeights(const v1::Problem& problem, const Roles& roles) {
  const v1::Tensor& x = problem.inputs(0);
  const v1::Tensor& gate_up = problem.inputs(kGateUpSlot);
  if (gate_up.shape_size() != 3 || ElementCount(gate_up) == 0 || gate_up.shape(1) % 2 != 0)
    return BadInput("gate_up: it is {}, and must be [experts,2*inner,hidden]", TensorText(gate_up));
  const int64_t experts = gate_up.shape(0);
  const int64_t hidden = x.shape(1);
  const int64_t inner = gate_up.shape(1) / 2;
  if (experts > kMostExperts || std::max(hidden, inner) > product::kMaxExtent)
    return BadInput("it takes up to {} experts, and widths up to 2^28", kMostExperts);
  const bool is_coded = gate_up.dtype() == v1::DTYPE_U8 || gate_up.dtype() == v1::DTYPE_F8E4M3;
  const v1::DType dtype = is_coded ? gate_up.dtype() : x.dtype();
  const int64_t unit = IsFp8(dtype) ? kBlockSide : kPieceValues;
  if (is_coded && (hidden % unit != 0 || inner % unit != 0))
    return BadInput("with {} weights, hidden and inner must be multiples of {}", NameOf(dtype),
                    unit);
  if (is_coded && ElementBytes(x.dtype()) != 2)
    return BadInput("quantised weights multiply f16 or bf16, not {}", NameOf(x.dtype()));
  const int64_t packed = dtype == v1::DTYPE_U8 ? 2 : 1;
  HONE_RETURN_IF_ERROR(Within(
      "gate_up", CheckLike(gate_up, MakeTensor(dtype, {experts, 2 * inner, hidden / packed}))));
  HONE_RETURN_IF_ERROR(Within(
      "down",
      CheckLike(problem.inputs(kDownSlot), MakeTensor(dtype, {experts, hidden, inner / packed}))));
  for (const int slot : {kGateUpSlot, kDownSlot}) {
    HONE_ASSIGN_OR_RETURN(const Weights weights, WeightsOf(problem, roles, slot));
    if (is_coded && !weights.coding)
      return BadInput("{}: fp8 needs its scales", roles.OfSlot(slot));
  }
  return OkStatus();
}

std::string LabelOf(const Layer& layer) {
  std::vector<std::string> values;  // As far as kShorthand's names have any.
  for (const int64_t size : {layer.tokens, layer.hidden, layer.inner, layer.experts, layer.top})
    values.push_back(std::to_string(size));
  values.push_back(NameOf(layer.dtype()));
  if (const std::optional<product::Coding>& coding = layer.down.coding) {
    values.emplace_back(layer.is_fp8() ? "fp8" : "int4");
    if (!layer.is_fp8()) values.push_back(std::to_string(coding->depth));
  }
  std::string label = "experts";
  v1::Problem spelled;
  for (size_t i = 0; i < values.size(); ++i) {
    label += fmt::format(" {}={}", kShorthand.at(i), values[i]);
    (*spelled.mutable_attributes())[std::string(kShorthand.at(i))] = values[i];
  }
  const v1::Problem& problem = layer.problem;
  if (!ExpandShorthand(spelled).ok() || !IsPlain(problem.outputs(0)) ||
      !std::ranges::equal(spelled.inputs(), problem.inputs(), {}, TensorText, TensorText))
    return ProblemText(problem);
  return label + PairsText(problem.attributes()) + NumericsText(problem.numerics());
}

}  // namespace

StatusOr<Description> Describe(const v1::Problem& request) {
  v1::Problem problem = request;
  std::vector<std::string_view> known = {"activation", "only"};
  if (problem.inputs().empty()) known.insert(known.end(), kShorthand.begin(), kShorthand.end());
  HONE_RETURN_IF_ERROR(CheckAttributeNames(problem, known));
  HONE_RETURN_IF_ERROR(Restriction::Check(problem, product::kStrategyNames));
  HONE_ASSIGN_OR_RETURN(const int curve, WordOf(problem, "activation", kCurveNames));
  if (curve == 0) problem.mutable_attributes()->erase("activation");
  if (problem.inputs().empty()) HONE_RETURN_IF_ERROR(ExpandShorthand(problem));
  HONE_ASSIGN_OR_RETURN(const Roles roles, Roles::Settle(problem, Inputs()));
  HONE_RETURN_IF_ERROR(CheckRouting(problem));
  HONE_RETURN_IF_ERROR(CheckWeights(problem, roles));
  const v1::Tensor& x = problem.inputs(0);
  HONE_RETURN_IF_ERROR(SettleOutputs(problem, {MakeTensor(x.dtype(), {x.shape(0), x.shape(1)})}));
  problem.mutable_numerics()->set_tf32(false);

  const Layer layer = LayerOf(problem);
  Description description{.problem = problem,
                          .label = LabelOf(layer),
                          .empty = layer.tokens == 0,
                          .form = fmt::format("{} {}", layer.top, PairsText(problem.attributes())),
                          .sizes = {layer.tokens}};
  v1::Plan plan;
  const double read = MatricesRead(DownOf(layer, {plan, layer, layer.dtype(), false}).product);
  Cost& cost = description.cost;
  cost = {.dtype = layer.is_fp8() ? v1::DTYPE_F8E4M3 : layer.dtype(),
          .operations = 6 * static_cast<double>(layer.pairs()) *
                        static_cast<double>(layer.hidden * layer.inner),
          .bytes_read = BytesOf(problem.inputs(0)),
          .bytes_written = BytesOf(problem.outputs(0))};
  for (int slot = kGateUpSlot; slot < problem.inputs_size(); ++slot) {
    description.form += " " + TensorText(problem.inputs(slot));
    cost.bytes_read += BytesOf(problem.inputs(slot)) * read / static_cast<double>(layer.experts);
  }
  description.form += " " + NameOf(layer.dtype());
  return description;
}

Layer LayerOf(const v1::Problem& problem) {
  const Roles roles = *Roles::Of(problem, Inputs());
  return {.problem = problem,
          .tokens = problem.inputs(0).shape(0),
          .top = problem.inputs(1).shape(1),
          .hidden = problem.inputs(0).shape(1),
          .inner = problem.inputs(kGateUpSlot).shape(1) / 2,
          .experts = problem.inputs(kGateUpSlot).shape(0),
          .activation = kCurves.at(*WordOf(problem, "activation", kCurveNames)),
          .gate_up = *WeightsOf(problem, roles, kGateUpSlot),
          .down = *WeightsOf(problem, roles, kDownSlot)};
}

}  // namespace hone::kernels::experts
