#include "tuning/family/proxy.h"

#include <algorithm>
#include <bit>

#include "tuning/problem/tensor.h"

namespace hone {
namespace {

// For each thread. With half the operations, large blocks are misjudged by a tenth. Half of the
// bytes still outgrow a core's share of L3.
constexpr double kMostOperations = 1 << 29;
constexpr double kMostBytes = 64 << 20;

// A size keeps its remainder by this, and with it its alignment and its ragged edge.
constexpr int64_t kGrain = 64;

bool IsLarge(const ProblemInstance& instance) {
  const Cost& cost = instance.cost();
  const auto threads = static_cast<double>(instance.environment().processors());
  return cost.operations > kMostOperations * threads ||
         cost.bytes_read + cost.bytes_written > kMostBytes * threads;
}

Scaling ScalingOf(const ProblemInstance& instance) {
  return instance.family()->ScalingOf(instance.problem(), instance.environment());
}

// Calls `visit` with each tensor that has the axis, and the index of that dimension.
void ForAxis(v1::Problem& problem, const Scaling& scaling, char axis, const auto& visit) {
  for (int slot = 0; slot < std::ssize(scaling.axes); ++slot) {
    const int output = slot - problem.inputs_size();
    v1::Tensor& tensor =
        output < 0 ? *problem.mutable_inputs(slot) : *problem.mutable_outputs(output);
    const std::string& letters = scaling.axes[slot];
    if (letters.find(axis) == std::string::npos) continue;
    const int dimension =
        tensor.shape_size() - static_cast<int>(letters.size() - letters.find(axis));
    if (dimension >= 0 && tensor.shape(dimension) > 1) visit(tensor, dimension);
  }
}

// A tensor with no gaps gets none. Any other keeps its strides.
void Resize(v1::Tensor& tensor, int dimension, int64_t size) {
  if (IsDense(tensor)) {
    const int64_t step = tensor.strides(dimension);
    for (int64_t& stride : *tensor.mutable_strides()) {
      if (stride > step) stride = stride / tensor.shape(dimension) * size;
    }
  }
  tensor.set_shape(dimension, size);
}

// Halves the axis that is the furthest above its least size.
std::optional<v1::Problem> Halved(v1::Problem problem, const Scaling& scaling) {
  struct Cut {
    double room = 0;
    char axis = 0;
    int64_t size = 0;
  } best;
  for (const auto& [axis, least] : scaling.least) {
    int64_t size = 0;
    ForAxis(problem, scaling, axis,
            [&](const v1::Tensor& tensor, int dimension) { size = tensor.shape(dimension); });
    const int64_t grain = std::min(static_cast<int64_t>(std::bit_floor<uint64_t>(least)), kGrain);
    const double room = static_cast<double>(size) / static_cast<double>(least);
    if (room >= 2 && room > best.room) best = {room, axis, size - size / 2 / grain * grain};
  }
  if (best.room == 0) return std::nullopt;
  ForAxis(problem, scaling, best.axis,
          [&](v1::Tensor& tensor, int dimension) { Resize(tensor, dimension, best.size); });
  return problem;
}

}  // namespace

std::optional<Proxy> Proxy::Of(const ProblemInstance& whole) {
  if (whole.environment().kind() != v1::DEVICE_KIND_CPU) return std::nullopt;
  const Scaling scaling = ScalingOf(whole);
  ProblemInstance part = whole;
  while (IsLarge(part)) {
    const std::optional<v1::Problem> problem = Halved(part.problem(), scaling);
    if (!problem) break;
    StatusOr<ProblemInstance> half =
        ProblemInstance::Of(whole.family(), *problem, whole.environment(),
                            whole.key().timing_mode(), whole.key().objective());
    if (!half.ok() || half->form() != whole.form()) break;
    part = *std::move(half);
  }
  if (part.cost().operations == whole.cost().operations) return std::nullopt;
  return Proxy(whole, std::move(part));
}

Proxy::Proxy(const ProblemInstance& whole, ProblemInstance instance)
    : instance_(std::move(instance)),
      growth_(whole.cost().operations / instance_.cost().operations),
      on_whole_(ScalingOf(whole).estimate),
      on_proxy_(ScalingOf(instance_).estimate) {}

double Proxy::GrowthOf(const v1::Strategy& strategy) const {
  return on_whole_ ? on_whole_(strategy) / on_proxy_(strategy) : growth_;
}

}  // namespace hone
