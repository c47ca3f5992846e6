#include "kernels/product/notation.h"

#include <absl/strings/ascii.h>
#include <absl/strings/str_split.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <map>
#include <ranges>

#include "tuning/expression/syntax.h"

namespace hone::kernels::product {
namespace {

using expression::Node;
using expression::Operator;

constexpr size_t kMostWrittenSteps = kMostSteps - 4;
constexpr size_t kMostInputs = kMostTerms - 2;

constexpr std::string_view kNoLogic =
    "it has no strings and no logic; to choose, use where(c, x, y)";

struct Function {
  std::string_view name;
  Op op;
  std::optional<v1::DType> cast = {};
};

constexpr auto kFunctions = std::to_array<Function>({
    {"relu", Op::kRelu},
    {"gelu", Op::kGelu},
    {"gelu_tanh", Op::kGeluTanh},
    {"silu", Op::kSilu},
    {"sigmoid", Op::kSigmoid},
    {"tanh", Op::kTanh},
    {"erf", Op::kErf},
    {"exp", Op::kExp},
    {"log", Op::kLog},
    {"sqrt", Op::kSqrt},
    {"rsqrt", Op::kRsqrt},
    {"abs", Op::kAbs},
    {"min", Op::kMin},
    {"max", Op::kMax},
    {"where", Op::kWhere},
    {"f16", Op::kRoundToF16, v1::DTYPE_F16},
    {"bf16", Op::kRoundToBf16, v1::DTYPE_BF16},
    {"f32", Op::kRoundToF32, v1::DTYPE_F32},
});

struct Sign {
  Operator written;
  Op op;
  bool mirrored = false;
};

constexpr auto kSigns = std::to_array<Sign>({
    {Operator::kAdd, Op::kAdd},
    {Operator::kSubtract, Op::kSubtract},
    {Operator::kMultiply, Op::kMultiply},
    {Operator::kDivide, Op::kDivide},
    {Operator::kLess, Op::kLess},
    {Operator::kAtMost, Op::kAtMost},
    {Operator::kGreater, Op::kLess, true},
    {Operator::kAtLeast, Op::kAtMost, true},
    {Operator::kEqual, Op::kEqual},
    {Operator::kUnequal, Op::kUnequal},
});

std::string_view Trimmed(std::string_view text) {
  const auto trimmed = absl::StripAsciiWhitespace({text.data(), text.size()});
  return {trimmed.data(), trimmed.size()};
}

class Translator {
 public:
  Status Define(std::string_view statement) {
    const size_t sign = statement.find('=');
    const std::string name(Trimmed(statement.substr(0, sign)));
    if (sign == std::string_view::npos || !expression::IsName(name))
      return BadInput("before a semicolon, a value gets a name, as in 'h = acc + bias;'");
    HONE_ASSIGN_OR_RETURN(const Node value, expression::ParseSyntax(statement.substr(sign + 1)));
    HONE_ASSIGN_OR_RETURN(const int step, StepOf(value));
    return named_.emplace(name, step).second ? OkStatus() : BadInput("{} is in use already", name);
  }

  StatusOr<Notation> Finish(std::string_view outputs) && {
    HONE_ASSIGN_OR_RETURN(const std::vector<Node> values, expression::ParseTuple(outputs));
    if (values.size() > kMostOutputs) return BadInput("it has more than {} outputs", kMostOutputs);
    program().results.clear();
    notation_.casts.clear();
    for (const Node& value : values) {
      HONE_ASSIGN_OR_RETURN(const int number, StepOf(value));
      const Step& step = program().steps[number];
      const auto* const function = std::ranges::find(kFunctions, step.op, &Function::op);
      const auto cast = function == kFunctions.end() ? std::nullopt : function->cast;
      program().results.push_back(cast ? step.a : number);  // Storing rounds it.
      notation_.casts.push_back(cast);
    }
    if (program().steps.size() > kMostWrittenSteps)
      return BadInput("it has more than {} different values", kMostWrittenSteps);
    if (!UsesSum(program())) return BadInput("no output uses acc, which is the product");
    return std::move(notation_);
  }

 private:
  Program& program() { return notation_.program; }

  StatusOr<int> StepOf(const Node& node) {
    if (node.kind == Node::Kind::kConstant && node.constant.is_number())
      return program().AddConstant(node.constant.number());
    if (node.kind == Node::Kind::kName) return Named(node.name);
    if (node.kind == Node::Kind::kCall) return Call(node);
    if (node.kind == Node::Kind::kList) return BadInput("write several outputs without brackets");
    if (node.kind == Node::Kind::kComparisons && node.children.size() > 2)
      return BadInput("write x < y < z as (x < y) * (y < z)");
    if (node.kind == Node::Kind::kChain || node.kind == Node::Kind::kComparisons)
      return Chain(node);
    return BadInput("{}", kNoLogic);
  }

  StatusOr<int> Named(const std::string& name) {
    if (const auto known = named_.find(name); known != named_.end()) return known->second;
    if (name == "inf") return program().AddConstant(kInfinity<double>);
    if (!expression::IsName(name)) return BadInput("{} is not a name", name);
    if (notation_.inputs.size() == kMostInputs)
      return BadInput("it has more than {} inputs", kMostInputs);
    notation_.inputs.push_back(name);
    return named_[name] = program().AddTerm(static_cast<int>(notation_.inputs.size() - 1));
  }

  StatusOr<int> Call(const Node& call) {
    const auto* const function = std::ranges::find(kFunctions, call.name, &Function::name);
    if (function == kFunctions.end()) {
      return BadInput("{} is unknown; the functions are {}", call.name,
                      fmt::join(std::views::transform(kFunctions, &Function::name), ", "));
    }
    const int wanted = OperandsOf(function->op);
    if (std::ssize(call.children) != wanted)
      return BadInput("{} takes {} value{}", call.name, wanted, wanted == 1 ? "" : "s");
    std::array<int, 3> operands{};
    for (int i = 0; i < wanted; ++i) {
      HONE_ASSIGN_OR_RETURN(operands.at(i), StepOf(call.children[i]));
    }
    if (function->op == Op::kWhere && !IsComparison(program().steps[operands[0]].op))
      operands[0] = program().Add(Op::kUnequal, operands[0], program().AddConstant(0));
    return program().Add(function->op, operands[0], operands[1], operands[2]);
  }

  StatusOr<int> Chain(const Node& chain) {
    if (expression::IsNegation(chain)) {
      const Node& operand = chain.children[1];
      if (operand.kind == Node::Kind::kConstant && operand.constant.is_number())
        return program().AddConstant(-operand.constant.number());
      HONE_ASSIGN_OR_RETURN(const int step, StepOf(operand));
      return program().Add(Op::kNegate, step);
    }
    HONE_ASSIGN_OR_RETURN(int left, StepOf(chain.children[0]));
    for (size_t i = 0; i < chain.operators.size(); ++i) {
      const auto* const sign = std::ranges::find(kSigns, chain.operators[i], &Sign::written);
      if (sign == kSigns.end()) return BadInput("the signs are + - * / < <= > >= == and !=");
      HONE_ASSIGN_OR_RETURN(int right, StepOf(chain.children[i + 1]));
      if (sign->mirrored) std::swap(left, right);
      left = program().Add(sign->op, left, right);
    }
    return left;
  }

  Notation notation_;
  std::map<std::string, int> named_ = {{"acc", 0}};
};

}  // namespace

StatusOr<Notation> Notation::Parse(std::string_view text) {
  constexpr size_t kMostBytes = 2048;
  if (text.size() > kMostBytes) return BadInput("it is longer than {} bytes", kMostBytes);
  if (text.find_first_of("?&|") != std::string_view::npos) return BadInput("{}", kNoLogic);
  const std::vector<std::string> statements = absl::StrSplit(std::string(text), ';');
  Translator translator;
  for (const std::string& statement : std::span(statements).first(statements.size() - 1))
    HONE_RETURN_IF_ERROR(translator.Define(statement));
  return std::move(translator).Finish(statements.back());
}

std::string_view FunctionName(Op op) {
  return std::ranges::find(kFunctions, op, &Function::op)->name;
}

}  // namespace hone::kernels::product
