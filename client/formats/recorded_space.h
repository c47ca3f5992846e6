// Search spaces that others have measured: Kernel Tuner's cache files, and T4 results.
#pragma once

#include <string>
#include <vector>

#include "base/status.h"
#include "tuning/expression/value.h"
#include "tuning/measure/recording.h"

namespace hone {

// Takes a file's whole content, gzipped or not. A parameter whose values are not all whole numbers
// is given by each value's rank. An interrupted cache file is read as far as it goes.
StatusOr<Recording> ParseRecording(std::string content);

// The configurations of such a file that have a time, fastest first.
struct Ranking {
  std::vector<std::string> parameters;
  std::vector<expression::Value::List> rows;  // Each has a value for each parameter.
};
StatusOr<Ranking> ParseRanking(std::string content);

}  // namespace hone
