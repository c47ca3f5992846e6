// Search spaces that others have measured: Kernel Tuner's cache files, and T4 results.
#pragma once

#include <string>

#include "base/status.h"
#include "tuning/recording.h"

namespace hone {

// Takes a file's whole content, gzipped or not. A parameter whose values are not all whole numbers
// is given by each value's rank. An interrupted cache file is read as far as it goes.
StatusOr<Recording> ParseRecording(std::string content);

// The `count` fastest configurations of such a file, best first, as strategies with no name.
StatusOr<std::vector<v1::Strategy>> ParseFastest(std::string content, size_t count);

}  // namespace hone
