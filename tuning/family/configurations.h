#pragma once

#include <functional>
#include <optional>

#include "tuning/expression/expression.h"

namespace hone {

// The combinations of some parameters' values that meet some conditions. Thread-safe.
//
// It backtracks, and tests a condition as soon as its parameters have values, so its work follows
// the number of valid combinations more than the number of all. A condition that divides by zero is
// not met; any other error in one is passed on.
class Configurations {
 public:
  using Value = Expression::Value;
  using Point = std::vector<Value>;  // The conditions' scope: the constants, then each parameter.

  struct Axis {
    Value::List values;  // Not empty.
    size_t favourite = 0;
  };

  struct Sample {
    std::vector<Point> points;
    bool complete = true;
  };

  Configurations(Point constants, std::vector<Axis> axes, std::vector<Expression> conditions);

  // Fails with kResourceExhausted after this many of the evaluator's steps.
  StatusOr<int64_t> Count(int64_t steps) const;

  // The first that it meets, trying each axis's favourite first. Fails as Count does.
  StatusOr<std::optional<Point>> First(int64_t steps) const;

  // All of them if there are at most `most`, and otherwise `drawn` at random: the same each time.
  StatusOr<Sample> List(size_t most, size_t drawn) const;

  // At most `count`, at random and perhaps with repeats; few or none if the conditions are strict.
  std::vector<Point> Draw(size_t count) const;

  StatusOr<bool> Meets(const Point& point) const;

  const Point& constants() const { return constants_; }
  const std::vector<Axis>& axes() const { return axes_; }
  double combinations() const;  // Valid or not.

 private:
  struct Level {
    size_t axis;
    std::vector<Expression> conditions;  // Those that can first be tested here.
  };

  // Calls `visit` for each valid assignment of the first `depth` levels, until it returns false.
  Status Walk(size_t depth, int64_t steps, const std::function<bool(const Point&)>& visit) const;

  Point constants_;
  std::vector<Axis> axes_;
  std::vector<Expression> conditions_;
  std::vector<Expression> constant_conditions_;
  std::vector<Level> levels_;
  size_t constrained_ = 0;  // No condition looks at the levels from this one on.
};

}  // namespace hone
