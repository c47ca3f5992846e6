#pragma once

#include "kernels/measure/device.h"

namespace hone::kernels {

// `gpu`'s context must be current.
StatusOr<std::unique_ptr<Instruments>> NewGpuInstruments(Device& gpu, const std::string& image);

}  // namespace hone::kernels
