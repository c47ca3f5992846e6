#include "kernels/families/normgrad/describe.h"

#include <array>

#include "kernels/common/attributes.h"
#include "kernels/common/restriction.h"
#include "kernels/common/roles.h"
#include "tuning/family/plan.h"
#include "tuning/problem/names.h"
#include "tuning/problem/numerics.h"
#include "tuning/problem/tensor.h"
#include "tuning/problem/text.h"

namespace hone::kernels::normgrad {
namespace {

constexpr auto kShorthand = std::to_array({"rows", "cols", "dtype", "weight"});
constexpr auto kNames =
    std::to_array<std::string_view>({"sweep", "simple", "sequential", "parallel"});

bool IsCentred(const v1::Problem& problem) { return problem.operation() == kOfLayerNorm; }

Signature SignatureOf(const v1::Problem& problem) {
  if (IsCentred(problem)) return {{"dy", "x", "mean", "rstd"}, {"weight"}};
  return {{"dy", "x", "rstd"}, {"weight"}};
}

// What the input of that role must be like.
v1::Tensor TensorFor(std::string_view role, const v1::Tensor& dy) {
  const auto& shape = dy.shape();
  if (role == "weight") return MakeTensor(dy.dtype(), {*shape.rbegin()});
  if (role == "dy" || role == "x") return MakeTensor(dy.dtype(), {shape.begin(), shape.end()});
  return MakeTensor(StatisticsType(dy.dtype()), {shape.begin(), shape.end() - 1});
}

Status CheckAttributes(const v1::Problem& problem) {
  std::vector<std::string_view> known = {"only"};
  if (problem.inputs().empty()) known.insert(known.end(), kShorthand.begin(), kShorthand.end());
  HONE_RETURN_IF_ERROR(CheckAttributeNames(problem, known));
  return Restriction::Check(problem, kNames);
}

Status ExpandShorthand(v1::Problem& problem) {
  HONE_ASSIGN_OR_RETURN(const int64_t rows, CountOf(problem, "rows"));
  HONE_ASSIGN_OR_RETURN(const int64_t columns, CountOf(problem, "cols"));
  HONE_ASSIGN_OR_RETURN(const v1::DType dtype, DTypeOf(problem));
  HONE_ASSIGN_OR_RETURN(const bool weight, FlagOf(problem, "weight"));
  HONE_ASSIGN_OR_RETURN(const v1::Tensor dy, Canonical(MakeTensor(dtype, {rows, columns})));
  std::vector<std::string> roles = SignatureOf(problem).required;
  if (weight) roles.emplace_back("weight");
  for (const std::string& role : roles) {
    HONE_ASSIGN_OR_RETURN(*problem.add_inputs(), Canonical(TensorFor(role, dy)));
  }
  for (const char* name : kShorthand) problem.mutable_attributes()->erase(name);
  return OkStatus();
}

Status SettleTensors(v1::Problem& problem) {
  HONE_ASSIGN_OR_RETURN(const Roles roles, Roles::Settle(problem, SignatureOf(problem)));
  const v1::Tensor& dy = problem.inputs(0);
  if (!IsFloat(dy.dtype()) || dy.shape().empty() || ElementCount(dy) == 0)
    return BadInput("it takes rows of f16, bf16, f32 or f64 that are not empty, not {}",
                    TensorText(dy));
  for (int i = 1; i < problem.inputs_size(); ++i) {
    const std::string_view role = roles.OfSlot(i);
    HONE_RETURN_IF_ERROR(Within(role, CheckLike(problem.inputs(i), TensorFor(role, dy))));
  }
  std::vector outputs = {TensorFor("x", dy)};
  if (roles["weight"])
    outputs.insert(outputs.end(), IsCentred(problem) ? 2 : 1, TensorFor("weight", dy));
  HONE_RETURN_IF_ERROR(SettleOutputs(problem, outputs));
  for (const v1::Tensor* tensor : TensorsOf(problem)) {
    if (!IsRowMajor(*tensor)) return BadInput("{} is not row-major", TensorText(*tensor));
  }
  return OkStatus();
}

std::string LabelOf(const v1::Problem& problem, const Task& task) {
  if (problem.inputs(0).shape_size() != 2 || !AreAllPlain(problem) ||
      problem.attributes().contains("roles"))
    return ProblemText(problem);
  return fmt::format("{} rows={} cols={} dtype={}{}{}{}", problem.operation(), task.backward.rows,
                     task.backward.columns, NameOf(task.dtype), task.weighted ? " weight=true" : "",
                     PairsText(problem.attributes()), NumericsText(problem.numerics()));
}

}  // namespace

StatusOr<Description> Describe(const v1::Problem& request) {
  Description description{.problem = request, .label = {}};
  v1::Problem& problem = description.problem;
  HONE_RETURN_IF_ERROR(CheckAttributes(problem));
  if (problem.inputs().empty()) HONE_RETURN_IF_ERROR(ExpandShorthand(problem));
  HONE_RETURN_IF_ERROR(SettleTensors(problem));
  problem.mutable_numerics()->set_tf32(false);

  const Task task = TaskOf(problem);
  const double bytes = BytesOf(problem.inputs(0));
  description.label = LabelOf(problem, task);
  description.form =
      fmt::format("{} {} totals, {} columns, {}{}", NameOf(task.dtype), task.totals(),
                  task.backward.columns, task.widest_vector, PairsText(problem.attributes()));
  description.sizes = {task.backward.rows};
  description.cost = {.dtype = v1::DTYPE_F32,
                      .operations = static_cast<double>(ElementCount(problem.inputs(0))),
                      .bytes_read = 2 * bytes,
                      .bytes_written = bytes};
  return description;
}

Scaling ScalingOf(const v1::Problem& problem) {
  const Task task = TaskOf(problem);
  const std::string outer = "abcdef";
  Scaling scaling{.axes = std::vector<std::string>(task.workspace_slot(), "w"),
                  .least = {{'r', 256}}};
  for (const char axis : outer) scaling.least[axis] = 2;
  for (const int slot : {0, 1, task.dx_slot()}) scaling.axes[slot] = outer + "rw";
  for (const int slot : {2, task.rstd_slot()}) scaling.axes[slot] = outer + "r";
  return scaling;
}

v1::Argument Task::BackwardArgument() const {
  v1::Argument argument = RecordArgument(backward);
  BindAddress(argument, offsetof(Backward, dy), 0);
  BindAddress(argument, offsetof(Backward, x), 1);
  if (centred) BindAddress(argument, offsetof(Backward, mean), 2);
  BindAddress(argument, offsetof(Backward, rstd), rstd_slot());
  if (weighted) BindAddress(argument, offsetof(Backward, weight), rstd_slot() + 1);
  BindAddress(argument, offsetof(Backward, dx), dx_slot());
  if (totals() > 0) BindAddress(argument, offsetof(Backward, dweight), dx_slot() + 1);
  if (totals() > 1) BindAddress(argument, offsetof(Backward, dbias), dx_slot() + 2);
  return argument;
}

Task TaskOf(const v1::Problem& problem) {
  const v1::Tensor& dy = problem.inputs(0);
  Task task{.backward = {},
            .dtype = dy.dtype(),
            .centred = IsCentred(problem),
            .weighted = problem.outputs_size() > 1,
            .widest_vector = 0};
  task.backward.columns = *dy.shape().rbegin();
  task.backward.rows = ElementCount(dy) / task.backward.columns;
  int64_t starts = 16 | task.backward.columns * ElementBytes(dy.dtype()) | dy.alignment() |
                   problem.inputs(1).alignment() | problem.outputs(0).alignment();
  if (task.weighted) starts |= problem.inputs().rbegin()->alignment();
  task.widest_vector = AlignmentOf(starts);
  return task;
}

}  // namespace hone::kernels::normgrad
