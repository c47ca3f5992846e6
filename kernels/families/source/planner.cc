#include "kernels/families/source/planner.h"

#include <absl/strings/ascii.h>
#include <absl/strings/str_replace.h>
#include <fmt/format.h>

#include <algorithm>
#include <array>

#include "kernels/families/source/describe.h"
#include "tuning/expression/element.h"
#include "tuning/family/plan.h"
#include "tuning/problem/tensor.h"

namespace hone::kernels::source {
namespace {

constexpr const char* kHostEntry = "hone_entry";

// What every GPU allows.
constexpr std::array<int64_t, 3> kMaxGrid = {INT32_MAX, 65535, 65535};
constexpr std::array<int64_t, 3> kMaxBlock = {1024, 1024, 64};
constexpr int64_t kMaxThreads = 1024;

// By v1::DType. C has no standard 16-bit floats, so a function gets their bits.
constexpr auto kHostTypes = std::to_array<std::string_view>(
    {"", "__UINT16_TYPE__", "__UINT16_TYPE__", "float", "double", "__INT8_TYPE__", "__INT16_TYPE__",
     "__INT32_TYPE__", "__INT64_TYPE__", "__UINT8_TYPE__", "__UINT16_TYPE__", "__UINT32_TYPE__",
     "__UINT64_TYPE__", "__UINT8_TYPE__"});

// Replaces `name` wherever it is a whole word after the first '<'.
std::string WithTemplateArgument(std::string function, const std::string& name,
                                 const std::string& value) {
  const auto is_wordly = [](char c) { return absl::ascii_isalnum(c) || c == '_'; };
  for (size_t at = function.find('<'); (at = function.find(name, at)) != std::string::npos;) {
    const bool whole = !is_wordly(function[at - 1]) && !is_wordly(function[at + name.size()]);
    if (whole) function.replace(at, name.size(), value);
    at += whole ? value.size() : name.size();
  }
  return function;
}

// A pointer converts to whatever the function takes, so that an array can be one of structs.
std::string HostEntry(const v1::Definition& definition, const std::string& function, bool is_c) {
  std::vector<std::string> arguments;
  for (const v1::Operand& operand : definition.operands()) {
    if (operand.unpassed()) continue;
    std::string type = is_c ? "void*" : "hone_pointer";
    if (operand.access() == v1::ACCESS_VALUE) type = kHostTypes.at(operand.dtype());
    arguments.push_back(fmt::format("*({}*)hone_values[{}]", type, arguments.size()));
  }
  return fmt::format("{}void {}(void** hone_values) {{ {}({}); }}\n",
                     is_c ? ""
                          : "struct hone_pointer { void* hone_address; template <class HoneType> "
                            "operator HoneType*() const "
                            "{ return (HoneType*)hone_address; } };\nextern \"C\" ",
                     kHostEntry, function, fmt::join(arguments, ", "));
}

StatusOr<std::array<int64_t, 3>> Counts(const char* what, const std::vector<Expression>& sizes,
                                        const Configurations::Point& point,
                                        const std::array<int64_t, 3>& most) {
  std::array<int64_t, 3> counts = {1, 1, 1};
  for (size_t i = 0; i < sizes.size(); ++i) {
    HONE_ASSIGN_OR_RETURN(counts.at(i), sizes[i].Whole(point));
    if (counts.at(i) < 1 || counts.at(i) > most.at(i))
      return Ineligible("its {}'s {} is {}, outside 1 to {}", what, "xyz"[i], counts.at(i),
                        most.at(i));
  }
  return counts;
}

v1::Extent ExtentOf(const std::array<int64_t, 3>& counts) {
  v1::Extent extent;
  extent.set_x(counts[0]);
  extent.set_y(counts[1]);
  extent.set_z(counts[2]);
  return extent;
}

}  // namespace

// A parameter that the source never mentions, such as a block's size, costs no compile.
Planner::Planner(const Blueprint& blueprint, const KernelBlueprint& kernel)
    : definition_(*blueprint.definition),
      parsed_(kernel),
      kernel_(*kernel.kernel),
      operands_(OperandsBySlot(definition_)) {
  std::vector<std::string_view> texts(kernel_.options().begin(), kernel_.options().end());
  for (const v1::File& file : definition_.files()) texts.emplace_back(file.content());
  for (const v1::Define& define : kernel_.defines()) texts.emplace_back(define.value());
  for (const v1::Parameter& parameter : kernel_.parameters())
    texts.emplace_back(parameter.values());
  const auto is_mentioned = [&](std::string_view name) {
    return std::ranges::any_of(
        texts, [&](std::string_view text) { return text.find(name) != std::string_view::npos; });
  };
  const bool pastes_names = is_mentioned("##");
  for (const v1::Parameter& parameter : kernel_.parameters()) {
    const bool in_template =
        parameter.passing() == v1::PASSING_UNSPECIFIED &&
        WithTemplateArgument(kernel_.function(), parameter.name(), "") != kernel_.function();
    defined_.push_back(!in_template && (pastes_names || is_mentioned(parameter.name())));
  }
}

StatusOr<v1::Plan> Planner::Plan(const v1::Problem& problem, const Point& point) const {
  StatusOr<v1::Plan> plan = Assemble(problem, point);
  if (!plan.ok()) return Ineligible("{}", MessageOf(plan.status()));
  return plan;
}

StatusOr<v1::Plan> Planner::Assemble(const v1::Problem& problem, const Point& point) const {
  const bool on_host = IsForHost(CompilerOf(kernel_));
  v1::Plan plan;
  plan.set_nondeterministic(!kernel_.deterministic());
  const std::vector<const v1::Tensor*> tensors = TensorsOf(problem);
  for (int slot = problem.inputs_size(); slot < std::ssize(operands_); ++slot) {
    const v1::Access access = definition_.operands(operands_[slot]).access();
    if (access == v1::ACCESS_WRITE) continue;
    v1::CopyStep& copy = *plan.add_steps()->mutable_copy();
    if (access == v1::ACCESS_UPDATE)
      copy.set_from(
          static_cast<int>(std::ranges::find(operands_, operands_[slot]) - operands_.begin()));
    copy.set_to(slot);
    copy.set_bytes(SpanBytes(*tensors[slot]));
    copy.set_on_gpu(!on_host);
  }

  v1::KernelStep step;
  step.set_function(FunctionFor(point));
  HONE_ASSIGN_OR_RETURN(*step.mutable_module(), ModuleFor(point));
  for (int position = 0; position < definition_.operands_size(); ++position) {
    const v1::Operand& operand = definition_.operands(position);
    HONE_ASSIGN_OR_RETURN(const v1::Argument argument, ArgumentFor(position, problem, point, plan));
    if (!operand.unpassed()) *step.add_arguments() = argument;
    if (!operand.symbol()) continue;
    if (on_host && operand.unpassed())
      return Ineligible("only a GPU kernel can get {} as a symbol", operand.name());
    v1::Symbol& symbol = *step.add_symbols();
    symbol.set_name(operand.name());
    *symbol.mutable_content() = argument;
    symbol.set_bytes(argument.has_slot() ? SpanBytes(*tensors[argument.slot()])
                                         : ElementBytes(operand.dtype()));
  }

  if (on_host) {
    v1::HostStep& call = *plan.add_steps()->mutable_host();
    step.mutable_module()->set_epilogue(
        HostEntry(definition_, step.function(), CompilerOf(kernel_) == v1::COMPILER_CC));
    call.set_function(kHostEntry);
    *call.mutable_module() = step.module();
    *call.mutable_arguments() = step.arguments();
    return plan;
  }
  const Status fits = SetGeometry(point, step);
  if (!fits.ok() && IsEmpty(problem)) return plan;  // Its grid has no blocks.
  HONE_RETURN_IF_ERROR(fits);
  step.mutable_module()->add_names(step.function());
  for (const v1::Symbol& symbol : step.symbols()) step.mutable_module()->add_names(symbol.name());
  *plan.add_steps()->mutable_kernel() = std::move(step);
  return plan;
}

// An array that is updated is passed as the output that it becomes.
StatusOr<v1::Argument> Planner::ArgumentFor(int operand, const v1::Problem& problem,
                                            const Point& point, v1::Plan& plan) const {
  if (!parsed_.scalars.contains(operand)) {
    const auto last = std::ranges::find(operands_.rbegin(), operands_.rend(), operand);
    return SlotArgument(static_cast<int>(operands_.rend() - last) - 1);
  }
  const v1::Operand& declared = definition_.operands(operand);
  const Expression& expression = parsed_.scalars.at(operand);
  HONE_ASSIGN_OR_RETURN(const Expression::Value value, expression.Evaluate(point));
  const StatusOr<std::string> bytes = ScalarBytes(value, declared.dtype());
  if (!bytes.ok()) return Within(declared.name(), bytes.status());
  v1::Argument argument;
  argument.set_scalar(*bytes);
  if (!expression.uses().empty()) return argument;

  argument.set_scalar_slot(problem.inputs_size() + problem.outputs_size() + 1 +
                           plan.scalars_size());
  v1::Scalar& scalar = *plan.add_scalars();
  scalar.set_name(declared.name());
  scalar.set_dtype(declared.dtype());
  scalar.set_value(*bytes);
  return argument;
}

StatusOr<v1::Module> Planner::ModuleFor(const Point& point) const {
  v1::Module module;
  module.set_source(kernel_.file());
  module.set_compiler(CompilerOf(kernel_));
  if (module.compiler() == v1::COMPILER_READY) return module;

  *module.mutable_options() = kernel_.options();
  std::string& prologue = *module.mutable_prologue();
  for (int i = 0; i < kernel_.parameters_size(); ++i) {
    const v1::Parameter& parameter = kernel_.parameters(i);
    const Expression::Value& value = point[definition_.sizes_size() + i];
    for (std::string& option : *module.mutable_options()) {
      if (value.whole() != nullptr)
        absl::StrReplaceAll({{"{" + parameter.name() + "}", value.Spelling()}}, &option);
    }
    if (!defined_[i]) continue;
    const bool constant =
        parameter.passing() == v1::PASSING_CONSTANT && module.compiler() != v1::COMPILER_CC;
    prologue += constant
                    ? fmt::format("constexpr int {} = {};\n", parameter.name(), value.Spelling())
                    : fmt::format("#define {} {}\n", parameter.name(), value.Spelling());
  }
  for (int i = 0; i < kernel_.defines_size(); ++i) {
    HONE_ASSIGN_OR_RETURN(const Expression::Value value, parsed_.defines[i].Evaluate(point));
    if (value.list() != nullptr)
      return parsed_.defines[i].Quoting(BadInput("a macro cannot be a list"));
    prologue += fmt::format("#define {} {}\n", kernel_.defines(i).name(), value.Spelling());
  }
  return module;
}

std::string Planner::FunctionFor(const Point& point) const {
  std::string function = kernel_.function();
  for (size_t slot = 0; slot < point.size(); ++slot) {
    const int parameter = static_cast<int>(slot) - definition_.sizes_size();
    function = WithTemplateArgument(std::move(function),
                                    parameter < 0 ? definition_.sizes(static_cast<int>(slot)).name()
                                                  : kernel_.parameters(parameter).name(),
                                    point[slot].Spelling());
  }
  return function;
}

Status Planner::SetGeometry(const Point& point, v1::KernelStep& step) const {
  HONE_ASSIGN_OR_RETURN(const auto grid, Counts("grid", parsed_.grid, point, kMaxGrid));
  HONE_ASSIGN_OR_RETURN(const auto block, Counts("block", parsed_.block, point, kMaxBlock));
  if (const int64_t threads = block[0] * block[1] * block[2]; threads > kMaxThreads)
    return Ineligible("its block has {} threads, and a GPU allows {}", threads, kMaxThreads);
  *step.mutable_grid() = ExtentOf(grid);
  *step.mutable_block() = ExtentOf(block);
  for (const Expression& shared : parsed_.shared_bytes) {
    HONE_ASSIGN_OR_RETURN(const int64_t bytes, shared.Whole(point));
    if (bytes < 0 || bytes > INT32_MAX)
      return Ineligible("it asks for {} bytes of shared memory", bytes);
    step.set_shared_bytes(bytes);
  }
  return OkStatus();
}

}  // namespace hone::kernels::source
