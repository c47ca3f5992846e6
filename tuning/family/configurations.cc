#include "tuning/family/configurations.h"

#include <algorithm>
#include <random>

namespace hone {
namespace {

constexpr int64_t kListingSteps = 300'000'000;  // A few seconds.
constexpr int64_t kStepsForEachDraw = 30'000;

StatusOr<bool> AllHold(const std::vector<Expression>& conditions,
                       const Configurations::Point& point, int64_t& steps) {
  for (const Expression& condition : conditions) {
    expression::Meter meter;
    const bool holds = condition.Evaluate(point, meter).truth();
    steps -= meter.spent();
    if (!meter.ok() && meter.status().code() != expression::kDivisionByZero)
      return condition.Quoting(meter.status());
    if (!meter.ok() || !holds) return false;
  }
  return true;
}

}  // namespace

// The next condition to be served is always the one whose missing axes have the fewest
// combinations.
Configurations::Configurations(Point constants, std::vector<Axis> axes,
                               std::vector<Expression> conditions)
    : constants_(std::move(constants)), axes_(std::move(axes)), conditions_(std::move(conditions)) {
  std::vector<bool> placed(axes_.size());
  const auto missing = [&](const Expression& condition) {
    std::vector<size_t> unplaced;
    for (const size_t slot : condition.uses()) {
      if (slot >= constants_.size() && !placed[slot - constants_.size()])
        unplaced.push_back(slot - constants_.size());
    }
    return unplaced;
  };
  const auto growth = [&](const Expression& condition) {
    double product = 1;
    for (const size_t axis : missing(condition))
      product *= static_cast<double>(axes_[axis].values.size());
    return product;
  };
  for (std::vector<Expression> left = conditions_; !left.empty();) {
    const auto next = std::ranges::min_element(left, {}, growth);
    for (const size_t axis : missing(*next)) {
      levels_.push_back({axis, {}});
      placed[axis] = true;
    }
    (levels_.empty() ? constant_conditions_ : levels_.back().conditions).push_back(*next);
    left.erase(next);
  }
  constrained_ = levels_.size();
  for (size_t axis = 0; axis < axes_.size(); ++axis) {
    if (!placed[axis]) levels_.push_back({axis, {}});
  }
}

StatusOr<int64_t> Configurations::Count(int64_t steps) const {
  int64_t count = 0;
  HONE_RETURN_IF_ERROR(Walk(constrained_, steps, [&](const Point&) { return ++count > 0; }));
  for (const Level& level : std::span(levels_).subspan(constrained_)) {
    if (__builtin_mul_overflow(count, axes_[level.axis].values.size(), &count))
      return absl::ResourceExhaustedError("there are more than 2^63 configurations");
  }
  return count;
}

StatusOr<std::optional<Configurations::Point>> Configurations::First(int64_t steps) const {
  std::optional<Point> first;
  HONE_RETURN_IF_ERROR(Walk(levels_.size(), steps, [&](const Point& point) {
    first = point;
    return false;
  }));
  return first;
}

// Drawing is quick where many combinations are valid, and walking where few are.
StatusOr<Configurations::Sample> Configurations::List(size_t most, size_t drawn) const {
  const StatusOr<int64_t> count = Count(kListingSteps);
  if (!count.ok() && !absl::IsResourceExhausted(count.status())) return count.status();
  Sample sample{.points = {}, .complete = count.ok() && std::cmp_less_equal(*count, most)};
  if (!sample.complete) sample.points = Draw(drawn);
  if (!sample.complete && sample.points.size() == drawn) return sample;

  const double share =
      sample.complete ? 1 : static_cast<double>(drawn) / static_cast<double>(count.value_or(most));
  std::mt19937_64 random;
  const Status walked = Walk(levels_.size(), 2 * kListingSteps, [&](const Point& point) {
    if (static_cast<double>(random() >> 11) * 0x1p-53 < share) sample.points.push_back(point);
    return sample.points.size() <= most;
  });
  sample.complete = sample.complete && walked.ok();
  return sample;
}

std::vector<Configurations::Point> Configurations::Draw(size_t count) const {
  std::vector<Point> points;
  std::mt19937_64 random;
  Point point = constants_;
  for (int64_t steps = kStepsForEachDraw * static_cast<int64_t>(count);
       points.size() < count && steps > 0; steps -= std::ssize(point) + 1) {
    point.resize(constants_.size());
    for (const Axis& axis : axes_) point.push_back(axis.values[random() % axis.values.size()]);
    if (AllHold(conditions_, point, steps).value_or(false)) points.push_back(point);
  }
  return points;
}

StatusOr<bool> Configurations::Meets(const Point& point) const {
  int64_t steps = 0;
  return AllHold(conditions_, point, steps);
}

double Configurations::combinations() const {
  double product = 1;
  for (const Axis& axis : axes_) product *= static_cast<double>(axis.values.size());
  return product;
}

Status Configurations::Walk(size_t depth, int64_t steps,
                            const std::function<bool(const Point&)>& visit) const {
  Point point = constants_;
  point.resize(constants_.size() + axes_.size());
  HONE_ASSIGN_OR_RETURN(const bool possible, AllHold(constant_conditions_, point, steps));
  // For each level that has been entered, how many of its values it has taken.
  for (std::vector<size_t> taken(possible ? 1 : 0); !taken.empty();) {
    if (--steps < 0)
      return absl::ResourceExhaustedError("the conditions take too long to go through");
    if (taken.size() > depth) {
      if (!visit(point)) break;
      taken.pop_back();
      continue;
    }
    const Level& level = levels_[taken.size() - 1];
    const auto& [values, favourite] = axes_[level.axis];
    if (taken.back() == values.size()) {
      taken.pop_back();
      continue;
    }
    point[constants_.size() + level.axis] = values[(favourite + taken.back()++) % values.size()];
    HONE_ASSIGN_OR_RETURN(const bool holds, AllHold(level.conditions, point, steps));
    if (holds) taken.push_back(0);
  }
  return OkStatus();
}

}  // namespace hone
