// A function that selects from each row, as max and argmax do, gives the same result without the
// row's end, unless the selected element lies there. A check must therefore put it there.
#pragma once

#include "client/cpp/autotune/candidates.h"
#include "client/cpp/autotune/evidence.h"

namespace hone::internal {

// `outputs` and `form` are what the reference has made of these arguments.
StatusOr<std::optional<Selection>> FindSelection(kernels::Gauges& gauges,
                                                 std::span<const Argument> arguments,
                                                 std::span<const kernels::Buffer> outputs,
                                                 const std::string& form);

// The last element and all copies of the extreme exchange their values.
Status MoveToEnd(kernels::Gauges& gauges, const kernels::Buffer& input, const Selection& selection);

}  // namespace hone::internal
