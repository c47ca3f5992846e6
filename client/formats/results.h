// A tune's trials, in the formats that other tuners read.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "hone/v1/messages.pb.h"
#include "tuning/expression/value.h"

namespace hone {

// If the strategies have several names, this parameter holds the name.
inline constexpr const char* kNameParameter = "kernel";

// For a parameter that only other strategies have.
inline constexpr const char* kAbsentValue = "none";

struct ResultsHeading {
  std::string kernel_name;
  std::vector<int64_t> problem_size;
  std::vector<std::string> parameters;  // Those that come first, in order.
  // What a kernel's parameters can be, by name and spelling. A strategy does not keep their types.
  std::map<std::string, std::map<std::string, expression::Value>> values = {};
};

// Kernel Tuner's cache file. With `as_t4` it has T4's fields too: Kernel Tuner reads no plain T4.
std::string ResultsText(const v1::ExplainResponse& explained, const ResultsHeading& heading,
                        bool as_t4);

}  // namespace hone
