#include "kernels/families/source/describe.h"

#include <absl/strings/numbers.h>
#include <fmt/format.h>

#include <algorithm>

#include "base/numbers.h"
#include "tuning/expression/element.h"
#include "tuning/problem/numerics.h"
#include "tuning/problem/tensor.h"
#include "tuning/problem/text.h"

namespace hone::kernels::source {
namespace {

using Given = std::map<std::string, int64_t>;
using Shape = std::vector<int64_t>;

constexpr int kWidestLoad = 32;  // More alignment than this changes nothing for a kernel.

// An operand of one dimension takes a tensor of any shape.
Shape SeenAs(const std::vector<Expression>& dimensions, const v1::Tensor& tensor) {
  return dimensions.size() == 1 ? Shape{ElementCount(tensor)}
                                : Shape(tensor.shape().begin(), tensor.shape().end());
}

// Takes the sizes that are not yet given from the dimensions that are only a name.
void Infer(const Blueprint& blueprint, int operand, const v1::Tensor& tensor, Given& given) {
  const std::vector<Expression>& dimensions = blueprint.shapes[operand];
  const Shape shape = SeenAs(dimensions, tensor);
  for (size_t i = 0; i < shape.size() && shape.size() == dimensions.size(); ++i) {
    if (expression::IsName(dimensions[i].text())) given.emplace(dimensions[i].text(), shape[i]);
  }
}

Status TakeAttribute(const Blueprint& blueprint, const std::string& name, const std::string& value,
                     Given& given, Description& description) {
  Names known = blueprint.sizes;
  if (std::ranges::count(known, name) > 0) {
    HONE_ASSIGN_OR_RETURN(given[name], ParseCount(value));
    return OkStatus();
  }
  for (const auto& [position, scalar] : blueprint.kernels.front().scalars) {
    const v1::Operand& operand = blueprint.definition->operands(position);
    if (!scalar.uses().empty()) continue;
    known.push_back(operand.name());
    if (operand.name() != name) continue;
    HONE_ASSIGN_OR_RETURN(description.scalars[name], ScalarBytes(value, operand.dtype()));
    return OkStatus();
  }
  return known.empty()
             ? BadInput("there are no attributes")
             : BadInput("unknown attribute; the attributes are {}", fmt::join(known, ", "));
}

StatusOr<Configurations::Point> AllSizes(const Blueprint& blueprint,
                                         const std::vector<const v1::Tensor*>& tensors,
                                         Given given) {
  const v1::Definition& definition = *blueprint.definition;
  const std::vector<int> operands = OperandsBySlot(definition);
  for (size_t slot = 0; slot < tensors.size(); ++slot)
    Infer(blueprint, operands[slot], *tensors[slot], given);
  for (const int position : operands) {
    const v1::Operand& operand = definition.operands(position);
    for (const v1::Data* data : {&operand.sample(), &operand.expected()}) {
      if (!data->shape().empty())
        Infer(blueprint, position,
              MakeTensor(operand.dtype(), {data->shape().begin(), data->shape().end()}), given);
    }
  }
  std::set<int> all;
  while (all.size() < blueprint.sizes.size()) all.insert(static_cast<int>(all.size()));
  return blueprint.Sizes(given, all);
}

// The caller's tensor, which may be null, if it is what the operand needs.
StatusOr<v1::Tensor> TensorFor(const v1::Operand& operand,
                               const std::vector<Expression>& dimensions,
                               const Configurations::Point& sizes, const v1::Tensor* theirs) {
  Shape shape;
  for (const Expression& dimension : dimensions) {
    HONE_ASSIGN_OR_RETURN(shape.emplace_back(), dimension.Whole(sizes));
  }
  HONE_ASSIGN_OR_RETURN(v1::Tensor wanted, Canonical(MakeTensor(operand.dtype(), shape)));
  if (theirs == nullptr) return wanted;
  if (theirs->dtype() != wanted.dtype() || SeenAs(dimensions, *theirs) != shape)
    return BadInput("{} is mismatched: it must be {}", TensorText(*theirs), TensorText(wanted));
  v1::Tensor dense = *theirs;
  dense.clear_strides();
  if (TensorText(*Canonical(dense)) != TensorText(*theirs))
    return BadInput("{} is not row-major with no gaps; copy it first", TensorText(*theirs));
  return *theirs;
}

Status AddTensors(const Blueprint& blueprint, const Configurations::Point& sizes,
                  const std::vector<const v1::Tensor*>& given, Description& description) {
  const v1::Definition& definition = *blueprint.definition;
  v1::Problem& problem = description.problem;
  std::map<int, v1::Tensor> as_inputs;
  size_t slot = 0;
  for (const int position : OperandsBySlot(definition)) {
    const v1::Operand& operand = definition.operands(position);
    const bool is_input =
        std::cmp_less(slot, std::ranges::count_if(definition.operands(), IsInput));
    const v1::Tensor* theirs = as_inputs.contains(position) ? &as_inputs.at(position) : nullptr;
    const StatusOr<v1::Tensor> tensor = TensorFor(operand, blueprint.shapes[position], sizes,
                                                  slot < given.size() ? given[slot] : theirs);
    if (!tensor.ok()) return Within(operand.name(), tensor.status());
    *(is_input ? problem.add_inputs() : problem.add_outputs()) = *tensor;
    as_inputs.emplace(position, *tensor).first->second.set_alignment(kMaxAlignment);
    if (tensor->alignment() < kWidestLoad)
      description.form += fmt::format(" {}@{}", operand.name(), tensor->alignment());
    ++slot;
  }
  return OkStatus();
}

bool IsZeros(const v1::Data& sample) {
  double value = 0;
  if (!sample.fill().empty()) return absl::SimpleAtod(sample.fill(), &value) && value == 0;
  return !sample.values().empty() && sample.values().find_first_not_of('\0') == std::string::npos;
}

// Zeros hide most mistakes. But an array that is updated may have to start from them, and whole
// numbers may be indices, so those stay unless there is nothing else to go by.
std::optional<worker::Check> OnOtherValues(worker::Check check, int inputs) {
  if (std::ranges::any_of(check.operands(), &v1::Operand::has_expected)) return std::nullopt;
  const auto is_zeros = [](const v1::Operand& operand) { return IsZeros(operand.sample()); };
  const bool blank =
      std::all_of(check.operands().begin(), check.operands().begin() + inputs, is_zeros);
  bool varied = false;
  for (v1::Operand& operand : *check.mutable_operands()) {
    const bool is_data = IsFloat(operand.dtype()) && operand.access() == v1::ACCESS_READ;
    if (!is_zeros(operand) || !(blank || is_data)) continue;
    operand.clear_sample();
    operand.mutable_sample()->set_fill(IsFloat(operand.dtype()) ? "uniform" : "uniform < 0.5");
    varied = true;
  }
  return varied ? std::optional(std::move(check)) : std::nullopt;
}

}  // namespace

StatusOr<Description> Describe(const Blueprint& blueprint, const v1::Problem& request) {
  const v1::Definition& definition = *blueprint.definition;
  const std::vector<const v1::Tensor*> tensors = TensorsOf(request);
  const auto inputs = std::ranges::count_if(definition.operands(), IsInput);
  const auto outputs = std::ranges::count_if(definition.operands(), IsOutput);
  if (!tensors.empty() && (request.inputs_size() != inputs ||
                           (!request.outputs().empty() && request.outputs_size() != outputs))) {
    return BadInput("it reads {} arrays and writes {}, not {} and {}", inputs, outputs,
                    request.inputs_size(),
                    request.outputs().empty() ? outputs : request.outputs_size());
  }
  Description description;
  Given given;
  for (const auto& [name, value] : request.attributes())
    HONE_RETURN_IF_ERROR(Within(name, TakeAttribute(blueprint, name, value, given, description)));
  HONE_ASSIGN_OR_RETURN(const Configurations::Point sizes,
                        AllSizes(blueprint, tensors, std::move(given)));

  v1::Problem& problem = description.problem;
  problem.set_operation(definition.operation());
  *problem.mutable_numerics() = request.numerics();
  HONE_RETURN_IF_ERROR(AddTensors(blueprint, sizes, tensors, description));
  description.label = definition.operation();
  const std::string alignments = description.form;
  for (int i = 0; i < definition.sizes_size(); ++i) {
    const v1::Size& size = definition.sizes(i);
    const std::string text = fmt::format(" {}={}", size.name(), sizes[i].Spelling());
    (*problem.mutable_attributes())[size.name()] = sizes[i].Spelling();
    description.label += text;
    if (size.anchored()) description.sizes.push_back(*sizes[i].whole());
    if (!size.anchored()) description.form += text;
  }
  description.label += alignments + NumericsText(problem.numerics());
  description.empty = IsEmpty(problem);
  return description;
}

Configurations::Point SizesOf(const Blueprint& blueprint, const v1::Problem& problem) {
  Configurations::Point sizes;
  for (const std::string& name : blueprint.sizes)
    sizes.emplace_back(*ParseCount(problem.attributes().at(name)));
  return sizes;
}

std::vector<int> OperandsBySlot(const v1::Definition& definition) {
  std::vector<int> positions;
  for (const auto belongs : {IsInput, IsOutput}) {
    for (int i = 0; i < definition.operands_size(); ++i) {
      if (belongs(definition.operands(i))) positions.push_back(i);
    }
  }
  return positions;
}

std::vector<worker::Check> ChecksOf(const Blueprint& blueprint, const v1::Problem& problem) {
  worker::Check check;
  for (const int position : OperandsBySlot(*blueprint.definition)) {
    const bool is_input = check.operands_size() < problem.inputs_size();
    v1::Operand& operand = *check.add_operands() = blueprint.definition->operands(position);
    is_input ? operand.clear_expected() : operand.clear_sample();
  }
  for (const auto& [name, size] : problem.attributes())
    (*check.mutable_sizes())[name] = *ParseCount(size);
  if (std::optional<worker::Check> other = OnOtherValues(check, problem.inputs_size()))
    return {*std::move(other), check};
  return {check};
}

bool IsEmpty(const v1::Problem& problem) {
  const auto has_none = [](const v1::Tensor& tensor) { return ElementCount(tensor) == 0; };
  return std::ranges::all_of(problem.outputs(), has_none) ||
         (!problem.inputs().empty() && std::ranges::all_of(problem.inputs(), has_none));
}

}  // namespace hone::kernels::source
