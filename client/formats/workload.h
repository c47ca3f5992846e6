// Problems as people write them: "matmul m=16 n=4096 k=4096 dtype=bf16 layout=nt", or with their
// tensors as TensorText gives them: "matmul f32[2,3]@16 f32[3,4]:[1,3] -> f32[2,4]".
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "base/status.h"
#include "hone/v1/problem.pb.h"

namespace hone {

// Only the form is checked here; the daemon knows the operations and their attributes.
// Any operation takes "deterministic=true" and "tf32=true".
StatusOr<v1::Problem> ParseProblem(std::string_view text);

struct WorkloadLine {
  std::string origin;  // "FILE:LINE", for messages.
  v1::Problem problem;
};

// One problem a line. Blank lines, and everything from a '#' on, are ignored.
StatusOr<std::vector<WorkloadLine>> ParseWorkload(std::string_view text, std::string_view name);

}  // namespace hone
