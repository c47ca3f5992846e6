// A conv problem's attributes, read and written.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "base/status.h"
#include "hone/v1/problem.pb.h"
#include "kernels/families/conv/window.h"

namespace hone::kernels::conv {

using Sizes = std::vector<int64_t>;

struct Settings {
  Pass pass = Pass::kForward;
  bool channels_first = false;
  int64_t groups = 1;
  Sizes stride = {1}, pad = {0}, dilation = {1};  // One value for all axes, or one for each.

  // What tensors would say. A gradient may need `size` or `filter` beside them.
  Sizes size, filter;
  std::optional<int64_t> n, c, k;
  std::optional<v1::DType> dtype;
  std::optional<bool> bias;
};

// Fails with the attribute's name and the cause.
StatusOr<Settings> SettingsOf(const v1::Problem& problem);

// Leaves the problem those attributes that its tensors do not say and that are not defaults, each
// in one spelling.
void Respell(const Settings& settings, v1::Problem& problem);

std::string SizesText(const Sizes& sizes);  // Such as "3x3".

}  // namespace hone::kernels::conv
