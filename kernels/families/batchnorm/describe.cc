#include "kernels/families/batchnorm/describe.h"

#include <array>

#include "kernels/common/attributes.h"
#include "kernels/common/restriction.h"
#include "tuning/family/plan.h"
#include "tuning/problem/names.h"
#include "tuning/problem/numerics.h"
#include "tuning/problem/tensor.h"
#include "tuning/problem/text.h"

namespace hone::kernels::batchnorm {
namespace {

constexpr double kUsualEps = 1e-5;
constexpr auto kShorthand = std::to_array({"rows", "cols", "dtype", "weight", "bias"});
constexpr auto kOrders = std::to_array<std::string_view>({"last", "first"});
constexpr auto kNames = std::to_array<std::string_view>({"map", "sequential", "parallel"});

Signature Inputs() { return {{"x", "mean", "variance"}, {"weight", "bias"}}; }

Status CheckAttributes(const v1::Problem& problem) {
  std::vector<std::string_view> known = {"channels", "eps", "only", "statistics"};
  if (problem.inputs().empty()) known.insert(known.end(), kShorthand.begin(), kShorthand.end());
  HONE_RETURN_IF_ERROR(CheckAttributeNames(problem, known));
  HONE_RETURN_IF_ERROR(WordOf(problem, "channels", kOrders).status());
  return Restriction::Check(problem, kNames);
}

Status ExpandShorthand(v1::Problem& problem) {
  HONE_ASSIGN_OR_RETURN(const int64_t rows, CountOf(problem, "rows"));
  HONE_ASSIGN_OR_RETURN(const int64_t columns, CountOf(problem, "cols"));
  HONE_ASSIGN_OR_RETURN(const v1::DType dtype, DTypeOf(problem));
  HONE_ASSIGN_OR_RETURN(const bool weight, FlagOf(problem, "weight"));
  HONE_ASSIGN_OR_RETURN(const bool bias, FlagOf(problem, "bias"));
  if (bias && !weight) return BadInput("bias: it needs weight=true");
  HONE_ASSIGN_OR_RETURN(*problem.add_inputs(), Canonical(MakeTensor(dtype, {rows, columns})));
  for (int i = 0; i < 2 + int{weight} + int{bias}; ++i) {
    HONE_ASSIGN_OR_RETURN(*problem.add_inputs(), Canonical(MakeTensor(dtype, {columns})));
  }
  for (const char* name : kShorthand) problem.mutable_attributes()->erase(name);
  return OkStatus();
}

int ChannelAxis(const v1::Problem& problem) {
  return *WordOf(problem, "channels", kOrders) == 0 ? problem.inputs(0).shape_size() - 1 : 1;
}

Status SettleTensors(v1::Problem& problem) {
  HONE_ASSIGN_OR_RETURN(const Roles roles, Roles::Settle(problem, Inputs()));
  HONE_RETURN_IF_ERROR(Affine::Of(roles).status());
  const v1::Tensor& x = problem.inputs(0);
  if (!IsFloat(x.dtype()) || x.shape_size() < 2)
    return BadInput("it takes f16, bf16, f32 or f64 in 2 dimensions or more, not {}",
                    TensorText(x));
  const bool wider = ElementBytes(x.dtype()) == 2 && problem.inputs(1).dtype() == v1::DTYPE_F32;
  const v1::Tensor term =
      MakeTensor(wider ? v1::DTYPE_F32 : x.dtype(), {x.shape(ChannelAxis(problem))});
  for (int i = 1; i < problem.inputs_size(); ++i)
    HONE_RETURN_IF_ERROR(Within(roles.OfSlot(i), CheckLike(problem.inputs(i), term)));
  std::vector outputs = {MakeTensor(x.dtype(), {x.shape().begin(), x.shape().end()})};
  if (problem.attributes().contains("statistics")) {
    if (ElementCount(x) == 0) return BadInput("statistics: an empty x has none");
    outputs.insert(outputs.end(), 2, MakeTensor(StatisticsType(x.dtype()), {term.shape(0)}));
  }
  HONE_RETURN_IF_ERROR(SettleOutputs(problem, outputs));
  for (const v1::Tensor* tensor : TensorsOf(problem)) {
    if (!IsRowMajor(*tensor)) return BadInput("{} is not row-major", TensorText(*tensor));
  }
  return OkStatus();
}

std::string LabelOf(const v1::Problem& problem, const Task& task) {
  const v1::Tensor& x = problem.inputs(0);
  if (x.shape_size() != 2 || task.types.term != task.types.element || !AreAllPlain(problem))
    return ProblemText(problem);
  return fmt::format("batchnorm rows={} cols={} dtype={}{}{}{}", x.shape(0), x.shape(1),
                     NameOf(task.types.element), task.affine.Text(),
                     PairsText(problem.attributes()), NumericsText(problem.numerics()));
}

// A vector lies within one channel, or across neighbouring ones, whose terms are then vectors too.
int WidestVector(const v1::Problem& problem, const Layer& layer) {
  const int size = ElementBytes(problem.inputs(0).dtype());
  int64_t bytes = 16 | problem.inputs(0).alignment() | problem.outputs(0).alignment() |
                  (layer.run > 1 ? layer.run : layer.channels) * size;
  for (int i = 1; layer.run == 1 && i < problem.inputs_size(); ++i)
    bytes |=
        int64_t{problem.inputs(i).alignment()} / ElementBytes(problem.inputs(i).dtype()) * size;
  return AlignmentOf(bytes);
}

}  // namespace

StatusOr<Description> Describe(const v1::Problem& request) {
  Description description{.problem = request, .label = {}};
  v1::Problem& problem = description.problem;
  HONE_RETURN_IF_ERROR(CheckAttributes(problem));
  if (problem.inputs().empty()) HONE_RETURN_IF_ERROR(ExpandShorthand(problem));
  HONE_RETURN_IF_ERROR(RespellFlag(problem, "statistics"));
  HONE_RETURN_IF_ERROR(SettleTensors(problem));
  HONE_RETURN_IF_ERROR(RespellNumber(problem, "eps", kUsualEps));
  if (ChannelAxis(problem) == problem.inputs(0).shape_size() - 1)
    problem.mutable_attributes()->erase("channels");
  problem.mutable_numerics()->set_tf32(false);

  const Task task = TaskOf(problem);
  const Layer& layer = task.layer;
  description.label = LabelOf(problem, task);
  description.empty = layer.count == 0;
  description.form =
      fmt::format("{} {} {} inputs, {}{}", NameOf(task.types.element), NameOf(task.types.term),
                  task.inputs, task.widest_vector, PairsText(problem.attributes()));
  description.joining.splits = !task.statistics;
  description.joining.splits_first_output = task.statistics;
  description.sizes = {layer.count, layer.channels, layer.run};
  description.cost = {.dtype = v1::DTYPE_F32,
                      .operations = static_cast<double>(layer.count),
                      .bytes_read = BytesOf(problem.inputs(0)),
                      .bytes_written = BytesOf(problem.outputs(0))};
  return description;
}

Scaling ScalingOf(const v1::Problem& problem) {
  Scaling scaling{.axes = std::vector<std::string>(problem.inputs_size() + 1), .least = {{'n', 2}}};
  scaling.axes.front() = scaling.axes.back() =
      'n' + std::string(problem.inputs(0).shape_size() - 1, '.');
  return scaling;
}

v1::Argument Task::LayerArgument() const {
  v1::Argument argument = RecordArgument(layer);
  BindAddress(argument, offsetof(Layer, x), 0);
  BindAddress(argument, offsetof(Layer, mean), 1);
  BindAddress(argument, offsetof(Layer, variance), 2);
  if (affine.weight) BindAddress(argument, offsetof(Layer, weight), *affine.weight);
  if (affine.bias) BindAddress(argument, offsetof(Layer, bias), *affine.bias);
  BindAddress(argument, offsetof(Layer, y), inputs);
  if (statistics) {
    BindAddress(argument, offsetof(Layer, saved_mean), inputs + 1);
    BindAddress(argument, offsetof(Layer, saved_rstd), inputs + 2);
  }
  return argument;
}

Task TaskOf(const v1::Problem& problem) {
  const v1::Tensor& x = problem.inputs(0);
  Layer layer{};
  layer.count = ElementCount(x);
  layer.channels = x.shape(ChannelAxis(problem));
  layer.run = x.strides(ChannelAxis(problem));
  layer.eps = *NumberOf(problem, "eps", kUsualEps);
  return {layer,
          {x.dtype(), problem.inputs(1).dtype()},
          problem.inputs_size(),
          *Affine::Of(*Roles::Of(problem, Inputs())),
          problem.outputs_size() > 1,
          WidestVector(problem, layer)};
}

}  // namespace hone::kernels::batchnorm
