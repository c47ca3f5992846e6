#include "kernels/families/rows/describe.h"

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

StatusOr<Function> FunctionOf(const v1::Problem& problem) {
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

Signature SignatureOf(Function f) {
  if (f == Function::kLayerNorm) return {{"x"}, {"weight", "bias"}};
  return f == Function::kRmsNorm ? Signature{{"x"}, {"weight"}} : Signature{{"x"}};
}

Status CheckRowAttributes(const v1::Problem& problem, Function f) {
  std::vector<std::string_view> known = {"only"};
  if (problem.inputs().empty()) {
    known.insert(known.end(), {"rows", "cols", "dtype"});
    std::ranges::copy(SignatureOf(f).optional, std::back_inserter(known));
  }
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
  for (const char* name : {"rows", "cols", "dtype", "weight", "bias"})
    problem.mutable_attributes()->erase(name);
  return OkStatus();
}

// A norm's further outputs.
StatusOr<std::vector<v1::Tensor>> StatisticsOf(const v1::Problem& problem, Function f) {
  if (!problem.attributes().contains("statistics")) return std::vector<v1::Tensor>();
  const v1::Tensor& x = problem.inputs(0);
  if (*x.shape().rbegin() == 0) return BadInput("cols: an empty row has no statistics");
  for (int i = 1; i < problem.outputs_size(); ++i) {
    if (!IsRowMajor(problem.outputs(i)))
      return BadInput("output {}: {} is not row-major", i + 1, TensorText(problem.outputs(i)));
  }
  return std::vector(
      f == Function::kLayerNorm ? 2 : 1,
      MakeTensor(StatisticsType(x.dtype()), {x.shape().begin(), x.shape().end() - 1}));
}

Status SettleTensors(v1::Problem& problem, Function f) {
  HONE_ASSIGN_OR_RETURN(const Roles roles, Roles::Settle(problem, SignatureOf(f)));
  HONE_RETURN_IF_ERROR(Affine::Of(roles).status());
  const v1::Tensor& x = problem.inputs(0);
  if (!IsFloat(x.dtype()) || x.shape().empty())
    return BadInput("it takes rows of f16, bf16, f32 or f64, not {}", TensorText(x));
  const int64_t columns = *x.shape().rbegin();
  if (columns == 0 && IsExtreme(f))
    return BadInput("cols: an empty row has no least or largest element");
  for (int i = 1; i < problem.inputs_size(); ++i) {
    HONE_RETURN_IF_ERROR(
        Within(roles.OfSlot(i), CheckLike(problem.inputs(i), MakeTensor(x.dtype(), {columns}))));
  }
  const std::vector<int64_t> shape(x.shape().begin(), x.shape().end() - (IsMap(f) ? 0 : 1));
  HONE_ASSIGN_OR_RETURN(std::vector<v1::Tensor> outputs, StatisticsOf(problem, f));
  outputs.insert(outputs.begin(), MakeTensor(GivesIndex(f) ? v1::DTYPE_I64 : x.dtype(), shape));
  return SettleOutputs(problem, outputs);
}

std::string LabelOfRows(const v1::Problem& problem, const Task& task) {
  const v1::Tensor& x = problem.inputs(0);
  if (x.shape_size() != 2 || !AreAllPlain(problem)) return ProblemText(problem);
  return fmt::format("{} rows={} cols={} dtype={}{}{}{}", problem.operation(), x.shape(0),
                     x.shape(1), NameOf(x.dtype()), task.affine.Text(),
                     PairsText(problem.attributes()), NumericsText(problem.numerics()));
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
  description.joining.splits = problem.inputs(0).shape_size() > 1;
  description.sizes = {table.rows, table.columns};
  description.cost = {.dtype = v1::DTYPE_F32,
                      .operations = static_cast<double>(table.rows * table.columns),
                      .bytes_read = BytesOf(problem.inputs(0))};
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
  scaling.axes.resize(problem.inputs_size(), outer + "rw");
  scaling.axes.push_back(outer + (IsMap(*FunctionOf(problem)) ? "rw" : "r"));
  scaling.axes.resize(TensorsOf(problem).size(), outer + "r");
  return scaling;
}

v1::Argument Task::TableArgument() const {
  v1::Argument argument = RecordArgument(table);
  BindAddress(argument, offsetof(Table, x), 0);
  if (affine.weight) BindAddress(argument, offsetof(Table, weight), *affine.weight);
  if (affine.bias) BindAddress(argument, offsetof(Table, bias), *affine.bias);
  BindAddress(argument, offsetof(Table, y), inputs);
  if (outputs() > 2) BindAddress(argument, offsetof(Table, mean), inputs + 1);
  if (outputs() > 1) BindAddress(argument, offsetof(Table, rstd), inputs + outputs() - 1);
  return argument;
}

Task TaskOf(const v1::Problem& problem) {
  const Function f = *FunctionOf(problem);
  const v1::Tensor& x = problem.inputs(0);
  const v1::Tensor& y = problem.outputs(0);
  const Affine affine = *Affine::Of(*Roles::Of(problem, SignatureOf(f)));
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
            {}};
  for (const v1::Tensor* tensor : TensorsOf(problem))
    task.alignments.push_back(tensor->alignment());
  return task;
}

}  // namespace hone::kernels::rows
