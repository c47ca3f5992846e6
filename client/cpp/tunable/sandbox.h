// Runs code in a fork of this process, where nothing that it does can last.
#pragma once

#include <functional>

#include "base/status.h"
#include "client/cpp/tunable/threads.h"

namespace hone::internal {

// Words for an effect, from what "it" does.
std::string LastingEffect(std::string_view deed);

// Returns the effect that `body` has found, or the one that ended it. The fork ends before any
// system call that reaches beyond it, and before a write to shared memory that is not `writable`.
//
// The program does not notice the fork, which has only this thread. `body` is told of the others,
// whose stacks are still there. It fails with kResourceExhausted if it waits for one of them, or if
// no fork can be made.
StatusOr<std::string> InSandbox(const std::vector<ByteRange>& writable,
                                const std::function<StatusOr<std::string>(Threads& threads)>& body);

}  // namespace hone::internal
