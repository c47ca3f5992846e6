// Text that changes when this process's machine code does.
#pragma once

#include <string>

namespace hone {

// Of the program or shared library that holds `address`.
std::string CodeIdentity(const void* address);

// Of the program and all libraries that it has loaded.
std::string CodeIdentity();

}  // namespace hone
