#include "kernels/families/rows/describe.h"

#include <absl/strings/numbers.h>
#include <fmt/ranges.h>

#include <algorithm>

#include "kernels/common/attributes.h"
#include "kernels/common/restriction.h"
#include "tuning/family/plan.h"
#include "tuning/problem/names.h"
#include "tuning/problem/numerics.h"
#include "tuning/problem/tensor.h"
#include "tuning/problem/text.h"

namespace hone::kernels::rows {
namespace {

static_assert(RowOrder::kMostRank == kMaxRank - 1);

constexpr auto kReductions =
    std::to_array<std::string_view>({"sum", "mean", "min", "max", "argmin", "argmax"});
constexpr auto kTeams = std::to_array<std::string_view>(
    {"thread", "warp", "block", "cluster", "split", "sequential", "simd", "parallel"});

constexpr int64_t kUsuallyIgnored = -100;

bool IsTargeted(const v1::Problem& problem) { return problem.operation() == kCrossEntropy; }

StatusOr<int64_t> IgnoredOf(const v1::Problem& problem) {
  const auto given = problem.attributes().find("ignore_index");
  int64_t index = kUsuallyIgnored;
  if (given == problem.attributes().end() || absl::SimpleAtoi(given->second, &index)) return index;
  return BadInput("ignore_index: '{}' is not a whole number", given->second);
}

Status RespellIgnored(v1::Problem& problem) {
  HONE_ASSIGN_OR_RETURN(const int64_t index, IgnoredOf(problem));
  problem.mutable_attributes()->erase("ignore_index");
  if (index != kUsuallyIgnored)
    (*problem.mutable_attributes())["ignore_index"] = std::to_string(index);
  return OkStatus();
}

StatusOr<Function> FunctionOf(const v1::Problem& problem) {
  if (IsTargeted(problem)) return Function::kSoftmax;
  const auto index = std::ranges::find(kOperations, problem.operation()) - kOperations.begin();
  if (IsMap(static_cast<Function>(index))) return static_cast<Function>(index);
  if (!problem.attributes().contains("fn"))
    return BadInput("fn is needed: one of {}", fmt::join(kReductions, ", "));
  HONE_ASSIGN_OR_RETURN(const int reduction, WordOf(problem, "fn", kReductions));
  return static_cast<Function>(index + reduction);
}

// None for a function that has no eps.
std::optional<double> UsualEps(Function f) {
  if (f == Function::kLayerNorm) return 1e-5;
  if (f == Function::kRmsNorm) return 1e-6;
  return f == Function::kL2Norm ? std::optional(1e-12) : std::nullopt;
}

Signature SignatureOf(const v1::Problem& problem, Function f) {
  if (IsTargeted(problem)) return {{"x", "target"}};
  if (f == Function::kLayerNorm) return {{"x"}, {"weight", "bias"}, {"residual"}};
  return f == Function::kRmsNorm ? Signature{{"x"}, {"weight"}, {"residual"}} : Signature{{"x"}};
}

Status CheckRowAttributes(const v1::Problem& problem, Function f) {
  std::vector<std::string_view> known = {"only"};
  const Signature signature = SignatureOf(problem, f);
  if (problem.inputs().empty()) {
    known.insert(known.end(), {"rows", "cols", "dtype"});
    std::ranges::copy(signature.optional, std::back_inserter(known));
    std::ranges::copy(signature.by_name, std::back_inserter(known));
  }
  if (IsTargeted(problem)) known.emplace_back("ignore_index");
  if (UsualEps(f)) known.emplace_back("eps");
  if (HasStatistics(f)) known.emplace_back("statistics");
  if (!IsMap(f)) known.emplace_back("fn");
  HONE_RETURN_IF_ERROR(CheckAttributeNames(problem, known));
  return Restriction::Check(problem, kTeams);
}

Status ExpandRows(v1::Problem& problem) {
  HONE_ASSIGN_OR_RETURN(const int64_t rows, CountOf(problem, "rows"));
  HONE_ASSIGN_OR_RETURN(const int64_t columns, CountOf(problem, "cols"));
  HONE_ASSIGN_OR_RETURN(const v1::DType dtype, DTypeOf(problem));
  HONE_ASSIGN_OR_RETURN(const bool weight, FlagOf(problem, "weight"));
  HONE_ASSIGN_OR_RETURN(const bool bias, FlagOf(problem, "bias"));
  if (bias && !weight) return BadInput("bias: it needs weight=true");
  HONE_ASSIGN_OR_RETURN(*problem.add_inputs(), Canonical(MakeTensor(dtype, {rows, columns})));
  for (int i = 0; i < int{weight} + int{bias}; ++i) {
    HONE_ASSIGN_OR_RETURN(*problem.add_inputs(), Canonical(MakeTensor(dtype, {columns})));
  }
  if (IsTargeted(problem)) *problem.add_inputs() = *Canonical(MakeTensor(v1::DTYPE_I64, {rows}));
  HONE_ASSIGN_OR_RETURN(const bool residual, FlagOf(problem, "residual"));
  if (residual) {
    *problem.add_inputs() = problem.inputs(0);
    (*problem.mutable_attributes())["roles"] = "residual";
  }
  for (const char* name : {"rows", "cols", "dtype", "weight", "bias", "residual"})
    problem.mutable_attributes()->erase(name);
  return OkStatus();
}

// The last outputs, which have one value for each row: a norm's statistics, or a loss.
int FiguresOf(const v1::Problem& problem, Function f) {
  if (!problem.attributes().contains("statistics")) return IsTargeted(problem) ? 1 : 0;
  return f == Function::kLayerNorm ? 2 : 1;
}

v1::Tensor OneForEachRow(v1::DType dtype, const v1::Tensor& x) {
  return MakeTensor(dtype, {x.shape().begin(), x.shape().end() - 1});
}

Status CheckRowMajor(const v1::Tensor& tensor) {
  return IsRowMajor(tensor) ? OkStatus() : BadInput("{} is not row-major", TensorText(tensor));
}

Status CheckTwin(const v1::Tensor& given, const v1::Tensor& twin) {
  HONE_RETURN_IF_ERROR(CheckLike(given, twin));
  if (std::ranges::equal(given.strides(), twin.strides())) return OkStatus();
  return BadInput("{} needs the strides of {}", TensorText(given), TensorText(twin));
}

Status CheckFurtherInput(std::string_view role, const v1::Tensor& given, const v1::Tensor& x) {
  if (role == "residual") return CheckTwin(given, x);
  if (role != "target") return CheckLike(given, MakeTensor(x.dtype(), {*x.shape().rbegin()}));
  HONE_RETURN_IF_ERROR(CheckLike(given, OneForEachRow(v1::DTYPE_I64, x)));
  return CheckRowMajor(given);
}

Status SettleTensors(v1::Problem& problem, Function f) {
  HONE_ASSIGN_OR_RETURN(const Roles roles, Roles::Settle(problem, SignatureOf(problem, f)));
  HONE_RETURN_IF_ERROR(Affine::Of(roles).status());
  const v1::Tensor& x = problem.inputs(0);
  if (!IsFloat(x.dtype()) || x.shape().empty())
    return BadInput("it takes rows of f16, bf16, f32 or f64, not {}", TensorText(x));
  const int figures = FiguresOf(problem, f);
  if (*x.shape().rbegin() == 0 && IsExtreme(f))
    return BadInput("cols: an empty row has no least or largest element");
  if (*x.shape().rbegin() == 0 && figures > 0)
    return BadInput("cols: an empty row has no {}", IsTargeted(problem) ? "loss" : "statistics");
  for (int i = 1; i < problem.inputs_size(); ++i) {
    const std::string_view role = roles.OfSlot(i);
    HONE_RETURN_IF_ERROR(Within(role, CheckFurtherInput(role, problem.inputs(i), x)));
  }

  const std::vector<int64_t> shape(x.shape().begin(), x.shape().end() - (IsMap(f) ? 0 : 1));
  const int wholes = roles["residual"] ? 2 : 1;
  std::vector outputs(wholes, MakeTensor(GivesIndex(f) ? v1::DTYPE_I64 : x.dtype(), shape));
  outputs.insert(outputs.end(), figures, OneForEachRow(StatisticsType(x.dtype()), x));
  HONE_RETURN_IF_ERROR(SettleOutputs(problem, outputs));
  for (int i = 1; i < problem.outputs_size(); ++i) {
    const v1::Tensor& output = problem.outputs(i);
    HONE_RETURN_IF_ERROR(
        Within(fmt::format("output {}", i + 1),
               i < wholes ? CheckTwin(output, problem.outputs(0)) : CheckRowMajor(output)));
  }
  return OkStatus();
}

std::string LabelOfRows(const v1::Problem& problem, const Task& task) {
  const v1::Tensor& x = problem.inputs(0);
  auto attributes = problem.attributes();
  if (task.residual == task.inputs - 1 && task.affine.weight.value_or(1) == 1) {
    attributes.erase("roles");
    attributes["residual"] = "true";
  }
  if (x.shape_size() != 2 || !AreAllPlain(problem) || attributes.contains("roles"))
    return ProblemText(problem);
  return fmt::format("{} rows={} cols={} dtype={}{}{}{}", problem.operation(), x.shape(0),
                     x.shape(1), NameOf(x.dtype()), task.affine.Text(), PairsText(attributes),
                     NumericsText(problem.numerics()));
}

RowOrder OrderOf(const v1::Tensor& x, const v1::Tensor& y) {
  RowOrder order{0, {1}, {}};
  for (int i = x.shape_size() - 2; i >= 0; --i) {
    if (x.shape(i) <= 1) continue;
    const int last = order.rank - 1;
    if (last >= 0 && x.strides(i) == order.sizes[last] * order.strides[last].x &&
        y.strides(i) == order.sizes[last] * order.strides[last].y) {
      order.sizes[last] *= x.shape(i);
    } else {
      order.sizes[order.rank] = x.shape(i);
      order.strides[order.rank++] = {x.strides(i), y.strides(i)};
    }
  }
  return order;
}

}  // namespace

StatusOr<Description> Describe(const v1::Problem& request) {
  Description description{.problem = request, .label = {}};
  v1::Problem& problem = description.problem;
  HONE_ASSIGN_OR_RETURN(const Function f, FunctionOf(problem));
  HONE_RETURN_IF_ERROR(CheckRowAttributes(problem, f));
  if (problem.inputs().empty()) HONE_RETURN_IF_ERROR(ExpandRows(problem));
  HONE_RETURN_IF_ERROR(RespellFlag(problem, "statistics"));
  HONE_RETURN_IF_ERROR(SettleTensors(problem, f));
  HONE_RETURN_IF_ERROR(RespellNumber(problem, "eps", UsualEps(f)));
  HONE_RETURN_IF_ERROR(RespellIgnored(problem));
  problem.mutable_numerics()->set_tf32(false);

  const Task task = TaskOf(problem);
  const Table& table = task.table;
  const int64_t size = ElementBytes(task.dtype);
  description.label = LabelOfRows(problem, task);
  description.empty = table.rows == 0 || table.columns == 0;
  description.form = fmt::format(
      "{} {} inputs, rank {}, {},{}{}", NameOf(task.dtype), task.inputs,
      std::max(task.order.rank, 1),
      table.x.stride == 1
          ? AlignmentOf(16 | task.alignments[0] | (task.order.strides[0].x | table.columns) * size)
          : 0,
      table.y.stride == 1 ? AlignmentOf(16 | task.alignments[task.inputs]) : 0,
      PairsText(problem.attributes()));
  description.joining.splits =
      problem.inputs(0).shape_size() > 1 && !task.residual && !task.targeted;
  description.sizes = {table.rows, table.columns};
  description.cost = {.dtype = v1::DTYPE_F32,
                      .operations = static_cast<double>(table.rows * table.columns),
                      .bytes_read = BytesOf(problem.inputs(0)) * (task.residual ? 2 : 1)};
  for (const v1::Tensor& output : problem.outputs())
    description.cost.bytes_written += BytesOf(output);
  return description;
}

// Threads share the rows evenly only if those are many, and a row's own costs fade only if it is
// long.
Scaling ScalingOf(const v1::Problem& problem) {
  const std::string outer = "abcdef";
  Scaling scaling{.least = {{'r', 256}, {'w', 1 << 16}}};
  for (const char axis : outer) scaling.least[axis] = 2;
  const Task task = TaskOf(problem);
  const int wholes = int{IsMap(task.function)} + int{task.residual.has_value()};
  scaling.axes.resize(task.inputs + wholes, outer + "rw");
  scaling.axes.resize(task.workspace_slot(), outer + "r");
  if (task.targeted) scaling.axes[1] = outer + "r";
  return scaling;
}

v1::Argument Task::TableArgument() const {
  v1::Argument argument = RecordArgument(table);
  BindAddress(argument, offsetof(Table, x), 0);
  if (affine.weight) BindAddress(argument, offsetof(Table, weight), *affine.weight);
  if (affine.bias) BindAddress(argument, offsetof(Table, bias), *affine.bias);
  BindAddress(argument, offsetof(Table, y), inputs);
  if (statistics > 1) BindAddress(argument, offsetof(Table, mean), workspace_slot() - 2);
  if (statistics > 0) BindAddress(argument, offsetof(Table, rstd), workspace_slot() - 1);
  if (residual) {
    BindAddress(argument, offsetof(Table, residual), *residual);
    BindAddress(argument, offsetof(Table, sum), inputs + 1);
  }
  if (targeted) {
    BindAddress(argument, offsetof(Table, target), 1);
    BindAddress(argument, offsetof(Table, loss), inputs + 1);
  }
  return argument;
}

Task TaskOf(const v1::Problem& problem) {
  const Function f = *FunctionOf(problem);
  const v1::Tensor& x = problem.inputs(0);
  const v1::Tensor& y = problem.outputs(0);
  const Roles roles = *Roles::Of(problem, SignatureOf(problem, f));
  const Affine affine = *Affine::Of(roles);
  const auto line = [&](std::optional<int> slot) {
    return Line{nullptr, slot ? *problem.inputs(*slot).strides().rbegin() : 0};
  };
  int64_t rows = 1;
  for (int i = 0; i + 1 < x.shape_size(); ++i) rows *= x.shape(i);
  Task task{f,
            x.dtype(),
            {line(0),
             line(affine.weight),
             line(affine.bias),
             {nullptr, IsMap(f) ? *y.strides().rbegin() : 1},
             rows,
             *x.shape().rbegin(),
             *NumberOf(problem, "eps", UsualEps(f).value_or(0))},
            OrderOf(x, y),
            problem.inputs_size(),
            affine,
            roles["residual"],
            IsTargeted(problem),
            HasStatistics(f) ? FiguresOf(problem, f) : 0,
            {}};
  task.table.ignored = *IgnoredOf(problem);
  for (const v1::Tensor* tensor : TensorsOf(problem))
    task.alignments.push_back(tensor->alignment());
  return task;
}

}  // namespace hone::kernels::rows
