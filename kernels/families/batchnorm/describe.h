#pragma once

#include "kernels/common/affine.h"
#include "kernels/families/batchnorm/layer.h"
#include "tuning/family/family.h"

namespace hone::kernels::batchnorm {

StatusOr<Description> Describe(const v1::Problem& request);

// Takes a problem that Describe returned.
Scaling ScalingOf(const v1::Problem& problem);

struct Types {
  v1::DType element;
  v1::DType term;  // Of the mean and the inputs after it.

  // Calls `visit` with a value of each.
  void Visit(const auto& visit) const {
    WithFloat(element, [&]<typename Element>(Element value) {
      term == element ? visit(value, value) : visit(value, Accumulator<Element>{});
    });
  }
};

// A problem in the terms that its strategies think in.
struct Task {
  Layer layer;  // With no addresses yet.
  Types types;
  int inputs;  // x, the mean and the variance come first.
  Affine affine;
  bool statistics;    // Whether the mean and the inverse deviation follow y.
  int widest_vector;  // In bytes of x.

  v1::Argument LayerArgument() const;
};

// Takes a problem that Describe returned.
Task TaskOf(const v1::Problem& problem);

}  // namespace hone::kernels::batchnorm
