// Keeps a process from making system calls whose effects would outlast it.
#pragma once

#include <string>

#include "base/status.h"

namespace hone::internal {

// From now on, such a call raises SIGSYS and does nothing. That holds in this thread and in those
// that it starts. They may still compute, allocate, wait, and read the files that they open.
Status TrapOutwardCalls();

std::string NameOfCall(int number);

}  // namespace hone::internal
