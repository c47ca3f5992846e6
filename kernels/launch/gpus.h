// What this process sees of CUDA. Thread-safe, and free of CUDA's headers.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "base/status.h"
#include "hone/v1/messages.pb.h"

namespace hone {

// The visible GPUs by ordinal, with the driver's version. It creates no context.
StatusOr<std::vector<v1::Device>> ListGpus();

// The calling thread's CUDA context: an id that is never reused, and its GPU's UUID.
StatusOr<uint64_t> CurrentContextId();
StatusOr<std::string> CurrentGpu();

// A CUcontext, for handing this thread's to another.
using Context = void*;
Context CurrentContext();
Status UseContext(Context context);

// Makes a GPU's primary context current on this thread, and keeps it for the process's life.
Status UseGpu(const std::string& uuid);

// The vendor libraries that plans would call in this process. Asking loads them.
v1::Libraries VendorLibraries();

}  // namespace hone
