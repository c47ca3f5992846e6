// NumPy's .npy files, versions 1 to 3, of float16, float32 or float64.
#pragma once

#include <string>

#include "base/status.h"
#include "hone/v1/problem.pb.h"

namespace hone {

struct Array {
  v1::Tensor tensor;  // Fortran order shows in its strides.
  std::string bytes;  // Little-endian.
};

// Takes a file's whole content.
StatusOr<Array> ParseNpy(std::string content);

// What comes before the bytes of a row-major tensor in its file.
StatusOr<std::string> NpyHeader(const v1::Tensor& tensor);

}  // namespace hone
