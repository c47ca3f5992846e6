#include "kernels/product/fusion.h"

#include <absl/strings/ascii.h>

#include <algorithm>
#include <array>
#include <utility>

#include "kernels/common/attributes.h"
#include "tuning/problem/names.h"
#include "tuning/problem/tensor.h"

namespace hone::kernels::product {
namespace {

constexpr auto kActivationNames =
    std::to_array<std::string_view>({"none", "relu", "gelu", "gelu_tanh", "silu"});
constexpr auto kActivations =
    std::to_array<std::optional<Op>>({{}, Op::kRelu, Op::kGelu, Op::kGeluTanh, Op::kSilu});

// A formula computes in f32, or else everything is f64.
Status CheckType(v1::DType dtype, v1::DType of_output) {
  if (IsFloat(dtype) && (dtype == v1::DTYPE_F64) == (of_output == v1::DTYPE_F64)) return OkStatus();
  return BadInput("it is {}, and must be {}", NameOf(dtype),
                  of_output == v1::DTYPE_F64 ? "f64" : "f16, bf16 or f32");
}

// The notation's steps after those of `scaling`, whose result they take for the sum.
Program Composed(Program scaling, const Notation& notation, const Roles& roles) {
  std::vector<int> numbers = {scaling.results[0]};
  for (Step step : std::span(notation.program.steps).subspan(1)) {
    const std::array operands = {&step.a, &step.b, &step.c};
    for (u16* operand : std::span(operands).first(OperandsOf(step.op)))
      *operand = static_cast<u16>(numbers[*operand]);
    if (step.op == Op::kTerm)
      step.detail = roles[notation.inputs[step.detail]].value_or(0) - kFirstTermSlot;
    numbers.push_back(scaling.Add(step));
  }
  scaling.results.clear();
  for (const int result : notation.program.results) scaling.results.push_back(numbers[result]);
  return scaling;
}

// Finds an activation and a bias around the step `sum`, which is the result of `affine`.
std::optional<Affine> Recognised(const Fusion& fusion, v1::DType of_output, Affine affine,
                                 int sum) {
  const std::vector<Step>& steps = fusion.program.steps;
  int at = fusion.program.results[0];
  if (std::ranges::count(kActivations, steps[at].op) > 0) {
    affine.activation = steps[at].op;
    at = steps[at].a;
  }
  if (steps[at].op == Op::kAdd) {
    const auto [rest, added] = std::cmp_equal(steps[at].a, sum)
                                   ? std::pair(steps[at].a, steps[at].b)
                                   : std::pair(steps[at].b, steps[at].a);
    if (steps[added].op != Op::kTerm || fusion.terms[steps[added].detail].buffer.dtype != of_output)
      return std::nullopt;
    affine.bias = steps[added].detail;
    at = rest;
  }
  return at == sum && fusion.further.empty() ? std::optional(affine) : std::nullopt;
}

}  // namespace

bool Fusion::jumps() const {
  const auto has_jump = [](const Term& term) { return term.jump != 0; };
  return std::ranges::any_of(terms, has_jump) || std::ranges::any_of(further, has_jump);
}

Status SettleEpilogue(v1::Problem& problem, std::span<const std::string_view> taken) {
  const auto text = problem.mutable_attributes()->find("epilogue");
  if (text == problem.mutable_attributes()->end()) return OkStatus();
  const StatusOr<Notation> notation = Notation::Parse(text->second);
  if (!notation.ok()) return Within("epilogue", notation.status());
  for (const char* name : {"activation", "alpha", "beta", "bias"}) {
    if (problem.attributes().contains(name))
      return BadInput("{}: with an epilogue, write it there instead", name);
  }
  for (const std::string& name : notation->inputs) {
    if (std::ranges::count(taken, name) > 0)
      return BadInput("epilogue: the name {} is kept for the factors, so choose another", name);
  }
  std::erase_if(text->second, absl::ascii_isspace);
  return OkStatus();
}

std::optional<Notation> NotationOf(const v1::Problem& problem) {
  const auto text = problem.attributes().find("epilogue");
  if (text == problem.attributes().end()) return std::nullopt;
  return *Notation::Parse(text->second);
}

Status SettleFurtherOutputs(v1::Problem& problem, const Roles& roles) {
  const Notation notation = NotationOf(problem).value_or(Notation());
  const v1::Tensor first = problem.outputs(0);
  const int count = static_cast<int>(notation.casts.size());
  for (const std::string& name : notation.inputs) {
    const std::optional<int> slot = roles[name];
    if (!slot) return BadInput("epilogue: its input {} is not given", name);
    HONE_RETURN_IF_ERROR(Within(name, CheckType(problem.inputs(*slot).dtype(), first.dtype())));
  }
  if (const auto cast = notation.casts[0]; cast && cast != first.dtype())
    return BadInput("epilogue: the first output is {} here, and cannot be {}",
                    NameOf(first.dtype()), NameOf(*cast));
  if (problem.outputs_size() != 1 && problem.outputs_size() != count)
    return BadInput("it gives {} output{}, not {}", count, count == 1 ? "" : "s",
                    problem.outputs_size());
  for (int i = 0; i < count; ++i) {
    const bool given = i < problem.outputs_size();
    const v1::DType dtype = notation.casts[i].value_or(problem.outputs(given ? i : 0).dtype());
    HONE_ASSIGN_OR_RETURN(
        const v1::Tensor wanted,
        Canonical(MakeTensor(dtype, {first.shape().begin(), first.shape().end()})));
    if (!given) *problem.add_outputs() = wanted;
    Status fitting = CheckLike(problem.outputs(i), wanted);
    if (i > 0) fitting.Update(CheckType(dtype, first.dtype()));
    HONE_RETURN_IF_ERROR(Within(fmt::format("output {}", i + 1), fitting));
  }
  return OkStatus();
}

void AddEpiloguesInputs(v1::Problem& problem, const v1::Tensor& output, const v1::Tensor& bias) {
  const Notation notation = NotationOf(problem).value_or(Notation());
  for (const std::string& name : notation.inputs)
    *problem.add_inputs() = name == "bias" ? bias : output;
}

StatusOr<std::optional<Op>> ActivationOf(const v1::Problem& problem) {
  HONE_ASSIGN_OR_RETURN(const int index, WordOf(problem, "activation", kActivationNames));
  return kActivations.at(index);
}

Fusion FusionOf(const v1::Problem& problem, const Roles& roles, std::span<const Term> tensors) {
  Fusion fusion;
  const auto further = tensors.end() - (problem.outputs_size() - 1);
  fusion.terms.assign(tensors.begin(), further);
  fusion.further.assign(further, tensors.end());
  const auto term = [&](std::string_view role) {
    const std::optional<int> slot = roles[role];
    return slot ? std::optional(*slot - kFirstTermSlot) : std::nullopt;
  };
  Affine affine{.scale_a = term("scale_a"), .scale_b = term("scale_b")};
  if (affine.scale_a && affine.scale_b) fusion.scales = {*affine.scale_a, *affine.scale_b};
  if (const std::optional<Notation> notation = NotationOf(problem)) {
    const Program scaling = affine.ToProgram();
    fusion.program = Composed(scaling, *notation, roles);
    fusion.affine = Recognised(fusion, problem.outputs(0).dtype(), affine, scaling.results[0]);
    return fusion;
  }
  affine.has_alpha = problem.attributes().contains("alpha");
  affine.addend = term("addend");
  affine.bias = term("bias");
  affine.activation = *ActivationOf(problem);
  fusion.program = affine.ToProgram();
  fusion.affine = affine;
  return fusion;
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

bool AreTermsAlikeInAllRows(const v1::Problem& problem) {
  return std::all_of(problem.inputs().begin() + kFirstTermSlot, problem.inputs().end(),
                     [&](const v1::Tensor& term) {
                       return term.shape_size() < problem.outputs(0).shape_size() ||
                              term.shape(0) == 1;
                     });
}

}  // namespace hone::kernels::product
