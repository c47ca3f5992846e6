#pragma once

#include <absl/container/flat_hash_map.h>

#include "tuning/family/blueprint.h"
#include "tuning/family/space.h"

namespace hone::kernels::source {

// One kernel's configurations for one problem, and the strategies that stand for them. A parameter
// is one of a strategy's words unless all of its values are whole numbers. Thread-safe.
class Variants {
 public:
  using Point = Configurations::Point;

  // The kernel must outlive it.
  Variants(const v1::Kernel& kernel, Configurations configurations);

  std::optional<Point> Default() const;
  v1::Strategy StrategyOf(const Point& point) const;

  // Fails with Ineligible if the strategy is none of these.
  StatusOr<Point> PointOf(const v1::Strategy& strategy) const;

  void AddAllTo(Space& space) const;

  const Configurations& configurations() const { return configurations_; }

 private:
  struct Parameter {
    std::string name;
    bool whole = true;
    absl::flat_hash_map<std::string, size_t> places = {};  // On its axis, by spelling.
  };

  v1::Strategy Base() const;

  const v1::Kernel& kernel_;
  Configurations configurations_;
  std::vector<Parameter> parameters_;
};

}  // namespace hone::kernels::source
