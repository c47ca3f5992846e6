// The kinds of memory of the calling thread's CUDA context.
#pragma once

#include "kernels/measure/device.h"

namespace hone::kernels {

// A card that cannot give the kind gives plain memory.
StatusOr<std::shared_ptr<char>> AllocateOnGpu(int64_t bytes, MemoryKind kind);

// What the driver says that an allocation is.
MemoryKind KindOfGpuMemory(const char* memory);

// A token with which another process can map a plain allocation, for as long as that lasts.
StatusOr<std::string> LendGpuMemory(const char* memory);

// Maps it, from this GPU or a peer.
StatusOr<std::shared_ptr<char>> BorrowGpuMemory(const std::string& loan);

}  // namespace hone::kernels
