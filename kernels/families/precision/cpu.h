#pragma once

#include <span>

namespace hone::kernels::precision {

inline constexpr const char* kConvertFunction = "precision.convert";

// Takes a Conversion.
void ConvertOnCpu(std::span<void* const> arguments);

}  // namespace hone::kernels::precision
