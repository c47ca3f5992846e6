// The narrower problem that stands in for an f32 one.
#pragma once

#include <optional>

#include "kernels/families/precision/conversion.h"
#include "tuning/family/family.h"

namespace hone::kernels::precision {

// From one of the caller's tensors to the workspace, or for an output the other way.
struct Passage {
  int slot;
  int64_t offset;
  int64_t scales_offset;  // For quantising.
  Conversion conversion;  // Without its addresses.
};

struct Lowering {
  v1::Precision precision;
  v1::Problem problem;
  std::vector<v1::NestedStep::Place> places = {};  // Of its tensors, and then of its workspace.
  std::vector<Passage> before = {};
  std::vector<Passage> after = {};
};

// Whether a problem that its family has described has any.
bool IsReducible(const v1::Problem& problem);

// In the problem's precision, or the next that the family takes: after int8 mixed, and then fp16.
std::optional<Lowering> Lower(const Family& family, const v1::Problem& problem);

}  // namespace hone::kernels::precision
