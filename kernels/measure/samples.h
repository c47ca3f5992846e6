#pragma once

#include <memory>

#include "base/status.h"
#include "hone/worker/check.pb.h"

namespace hone::kernels {

// Makes on the host the bytes of `data` for one of the check's operands, which has that tensor.
// They are the same each time. Data that is empty stands for random numbers.
StatusOr<std::string> BytesOfData(const worker::Check& check, const v1::Operand& operand,
                                  const v1::Data& data, const v1::Tensor& tensor);

}  // namespace hone::kernels
