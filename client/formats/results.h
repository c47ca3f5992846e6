// A tune's trials, in the formats that other tuners read.
#pragma once

#include <string>
#include <vector>

#include "hone/v1/messages.pb.h"

namespace hone {

// If the strategies have several names, this parameter holds the name.
inline constexpr const char* kNameParameter = "kernel";

struct ResultsHeading {
  std::string kernel_name;
  std::vector<int64_t> problem_size;
  std::vector<std::string> parameters;  // Those that come first, in order.
};

// Kernel Tuner's cache file. With `as_t4` it has T4's fields too: Kernel Tuner reads no plain T4.
std::string ResultsText(const v1::ExplainResponse& explained, const ResultsHeading& heading,
                        bool as_t4);

}  // namespace hone
