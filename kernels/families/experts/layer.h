// A problem of `experts`, and the grouped products that it comes to.
#pragma once

#include "kernels/families/experts/routing.h"
#include "kernels/product/gpu/joined.h"
#include "tuning/family/family.h"

namespace hone::kernels::experts {

// A matrix for each expert, whose strides are for the expert, a line and k.
struct Weights {
  product::Term values;
  std::optional<product::Coding> coding;
};

struct Layer {
  v1::Problem problem;
  int64_t tokens, top, hidden, inner, experts;
  Op activation;
  Weights gate_up, down;

  int64_t pairs() const { return tokens * top; }
  v1::DType dtype() const { return problem.inputs(0).dtype(); }
  int workspace_slot() const { return problem.inputs_size() + 1; }
  bool is_fp8() const;
};

StatusOr<Description> Describe(const v1::Problem& request);
Layer LayerOf(const v1::Problem& problem);

// A row for each pair, in the workspace.
struct Rows {
  product::Buffer buffer;
  int64_t pitch;
  std::optional<product::Buffer> scales = {};  // If they are fp8.
};

// Where a plan keeps what passes between its steps.
struct Workspace {
  product::Buffer ends, places;
  Rows outer, inner;        // Of the widths `hidden` and `inner`.
  Rows outer_in, inner_in;  // The same as the products read them.

  // Activations have this type. With `quantises`, fp8 weights meet copies of them in fp8.
  Workspace(v1::Plan& plan, const Layer& layer, v1::DType dtype, bool quantises);
};

v1::Argument RoutingArgument(const Layer& layer, const Workspace& workspace);

// The gate's product and its partner's, from `outer_in` to `inner`.
product::Siblings UpOf(const Layer& layer, const Workspace& workspace);

// From `inner_in` to `outer`.
product::Job DownOf(const Layer& layer, const Workspace& workspace);

// A Quantising.
v1::Argument QuantisingArgument(const Layer& layer, const Rows& from, const Rows& to);

}  // namespace hone::kernels::experts
