#include "kernels/families/matmul/siblings.h"

#include <algorithm>
#include <array>
#include <cmath>

#include "kernels/common/attributes.h"
#include "kernels/families/matmul/reference.h"
#include "kernels/families/matmul/to_product.h"
#include "kernels/product/checks.h"
#include "kernels/product/exact_formula.h"
#include "tuning/family/plan.h"
#include "tuning/problem/tensor.h"
#include "tuning/problem/text.h"

namespace hone::kernels::matmul {
namespace {

constexpr auto kGateNames = std::to_array<std::string_view>(
    {"none", "relu", "gelu", "gelu_tanh", "silu", "sigmoid"});  // From Op::kRelu on, as in Op.

int CountOfProducts(const v1::Problem& problem) {
  return static_cast<int>(std::ranges::count(problem.inputs(), 2, &v1::Tensor::shape_size)) - 1;
}

StatusOr<std::vector<v1::Tensor>> OutputsOfSiblings(const v1::Problem& problem, bool is_gated) {
  if (problem.inputs(0).shape_size() != 2)
    return BadInput("{} is no matrix; flatten its leading dimensions",
                    TensorText(problem.inputs(0)));
  const int count = CountOfProducts(problem);
  const bool has_biases = problem.inputs_size() == 1 + 2 * count;
  if (count < 2 || count > 3 || (!has_biases && problem.inputs_size() != 1 + count) ||
      std::ranges::count(problem.inputs().begin(), problem.inputs().begin() + 1 + count, 2,
                         &v1::Tensor::shape_size) <= count)
    return BadInput(
        "it takes a matrix, two or three to multiply it by, and a bias for all or none");
  const v1::Tensor& a = problem.inputs(0);
  if (a.dtype() > v1::DTYPE_F32) return BadInput("the matrices must be f16, bf16 or f32");
  if (is_gated && (count != 2 || has_biases))
    return BadInput("gate: it needs two products without biases");

  std::vector<v1::Tensor> outputs;
  for (int i = 1; i <= count; ++i) {
    const int64_t n = problem.inputs(is_gated ? 1 : i).shape(1);
    HONE_RETURN_IF_ERROR(
        Within(fmt::format("weight {}", i),
               CheckLike(problem.inputs(i), MakeTensor(a.dtype(), {a.shape(1), n}))));
    if (has_biases)
      HONE_RETURN_IF_ERROR(
          Within(fmt::format("bias {}", i),
                 CheckLike(problem.inputs(count + i), MakeTensor(a.dtype(), {n}))));
    if (n == 0) return BadInput("{} has no columns", TensorText(problem.inputs(i)));
    if (i == 1 || !is_gated) outputs.push_back(MakeTensor(a.dtype(), {a.shape(0), n}));
  }
  return outputs;
}

// A matmul of these slots of the problem, of which the last is its output.
product::Job JobAmong(const v1::Problem& problem, const std::vector<int>& slots,
                      const std::string& epilogue) {
  const std::vector<const v1::Tensor*> tensors = TensorsOf(problem);
  v1::Problem one;
  *one.mutable_numerics() = problem.numerics();
  (*one.mutable_attributes())["epilogue"] = epilogue;
  for (const int slot : std::span(slots).first(slots.size() - 1))
    *one.add_inputs() = *tensors[slot];
  *one.add_outputs() = *tensors[slots.back()];

  product::Product product = ProductOf(one);
  for (product::Buffer* buffer : {&product.a, &product.b, &product.c})
    buffer->slot = slots[buffer->slot];
  for (product::Term& term : product.fusion.terms) term.buffer.slot = slots[term.buffer.slot];
  product.workspace_slot = static_cast<int>(tensors.size());
  return {.family = "matmul", .product = product};
}

}  // namespace

StatusOr<Description> DescribeSiblings(const v1::Problem& request) {
  v1::Problem problem = request;
  if (problem.inputs().empty())
    return BadInput("it takes tensors, as in `matmuls f16[8,64] f16[64,32] f16[64,16]`");
  HONE_RETURN_IF_ERROR(
      CheckAttributeNames(problem, std::array<std::string_view, 2>{"gate", "only"}));
  if (problem.attributes().contains("roles")) return BadInput("its inputs have no names");
  HONE_RETURN_IF_ERROR(
      Restriction::Check(problem, std::array<std::string_view, 2>{"hopper", "apart"}));
  HONE_ASSIGN_OR_RETURN(const int gate, WordOf(problem, "gate", kGateNames));
  if (gate == 0) problem.mutable_attributes()->erase("gate");
  HONE_ASSIGN_OR_RETURN(const auto outputs, OutputsOfSiblings(problem, gate > 0));
  HONE_RETURN_IF_ERROR(SettleOutputs(problem, outputs));
  const v1::Tensor& a = problem.inputs(0);
  if (a.dtype() != v1::DTYPE_F32 && problem.numerics().tf32())
    problem.mutable_numerics()->set_tf32(false);

  Description description{.problem = problem,
                          .label = ProblemText(problem),
                          .empty = ElementCount(a) == 0,
                          .form = PairsText(problem.attributes()),
                          .sizes = {a.shape(0), a.shape(1)}};
  Cost& cost = description.cost;
  cost.dtype = problem.numerics().tf32() ? v1::DTYPE_UNSPECIFIED : a.dtype();
  for (const v1::Tensor& input : problem.inputs()) cost.bytes_read += BytesOf(input);
  for (const v1::Tensor& output : problem.outputs()) cost.bytes_written += BytesOf(output);
  for (const product::Job& job : SiblingsOf(problem).jobs) {
    const int64_t n = job.product.shape.n;
    cost.operations += 2 * static_cast<double>(ElementCount(a)) * static_cast<double>(n);
    description.sizes.push_back(n);
    description.form += FormOf(job.product);
  }
  description.joining.splits = true;
  return description;
}

Siblings SiblingsOf(const v1::Problem& problem) {
  const int output = problem.inputs_size();
  if (const int gate = *WordOf(problem, "gate", kGateNames); gate > 0) {
    return {problem,
            {JobAmong(problem, {0, 1, output}, fmt::format("{}(acc)", kGateNames.at(gate))),
             JobAmong(problem, {0, 2, output, output}, "acc*gate")},
            static_cast<Op>(static_cast<int>(Op::kRelu) + gate - 1)};
  }
  Siblings siblings{problem, {}, std::nullopt};
  const int count = problem.outputs_size();
  for (int i = 0; i < count; ++i) {
    siblings.jobs.push_back(
        output == 1 + count ? JobAmong(problem, {0, 1 + i, output + i}, "acc")
                            : JobAmong(problem, {0, 1 + i, 1 + count + i, output + i}, "acc+bias"));
  }
  return siblings;
}

Reference SiblingsReference(const Siblings& siblings, v1::DeviceKind kind) {
  Reference reference;
  for (const product::Job& exact : SiblingsOf(WithExactOutputs(siblings.problem)).jobs)
    AddExactProduct(reference.plan, exact.product, exact.product,
                    ScalarArgument(product::Bounding{}), kind);

  const product::Product& first = siblings.jobs[0].product;
  reference.checks = ChecksFor(first);
  if (!siblings.gate) return reference;
  // Each factor stretches the other's error, and the gate may be rounded on its way.
  for (worker::Check& check : reference.checks) {
    check.clear_sum_error();
    check.set_absolute(check.absolute() * 4 * std::sqrt(static_cast<double>(first.shape.k)));
    check.set_relative(check.relative() + 2 * UnitRoundoff(first.c.dtype));
  }
  return reference;
}

}  // namespace hone::kernels::matmul
