// The program and the libraries that this process has loaded.
#pragma once

#include <span>
#include <string>
#include <vector>

namespace hone {

// Text that changes with the machine code of the program or shared library that holds `address`.
std::string CodeIdentity(const void* address);

// Of the program and all libraries that it has loaded.
std::string CodeIdentity();

using ByteRange = std::span<const std::byte>;

// The global, static and this thread's own variables of the one that holds `address`, but for some.
std::vector<ByteRange> VariablesOf(const void* address, std::vector<ByteRange> but);

}  // namespace hone
