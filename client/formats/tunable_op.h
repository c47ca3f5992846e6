// The CSV files of PyTorch's TunableOp, as workloads.
#pragma once

#include "client/formats/workload.h"

namespace hone {

bool IsTunableOpCsv(std::string_view text);

// Each distinct product. Rows for what matmul does not do are left out, with a warning.
StatusOr<std::vector<WorkloadLine>> ParseTunableOpCsv(std::string_view text, std::string_view name,
                                                      std::vector<std::string>& warnings);

}  // namespace hone
