// NumPy's .npy files, versions 1 to 3, of floats, integers or bools.
#pragma once

#include <filesystem>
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
StatusOr<Array> ReadNpy(const std::filesystem::path& path);

Array InRowMajorOrder(Array array);

// What comes before the bytes of a row-major tensor in its file.
StatusOr<std::string> NpyHeader(const v1::Tensor& tensor);

}  // namespace hone
