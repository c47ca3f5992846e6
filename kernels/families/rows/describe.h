#pragma once

#include <array>

#include "kernels/common/affine.h"
#include "kernels/families/rows/table.h"
#include "tuning/family/family.h"

namespace hone::kernels::rows {

inline constexpr std::string_view kCrossEntropy = "cross_entropy";

// The maps, in the order of Function; the reductions' one; and a softmax with targets.
inline constexpr auto kOperations = std::to_array<std::string_view>(
    {"softmax", "log_softmax", "layernorm", "rmsnorm", "l2norm", "reduce", kCrossEntropy});

StatusOr<Description> Describe(const v1::Problem& request);

// Takes a problem that Describe returned.
Scaling ScalingOf(const v1::Problem& problem);

// A problem in the terms that its strategies think in.
struct Task {
  Function function;
  v1::DType dtype;
  Table table;  // With no addresses yet.
  RowOrder order;
  int inputs;  // x comes first.
  Affine affine;
  std::optional<int> residual;  // Its slot. The sum then follows y.
  bool targeted;                // The targets follow x, and the loss follows y.
  int statistics;               // The last outputs: any mean, and rstd.
  std::vector<int> alignments;  // By slot.

  int workspace_slot() const { return static_cast<int>(alignments.size()); }
  int outputs() const { return workspace_slot() - inputs; }
  v1::Argument TableArgument() const;
};

// Takes a problem that Describe returned.
Task TaskOf(const v1::Problem& problem);

}  // namespace hone::kernels::rows
