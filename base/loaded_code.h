// The program and the libraries that this process has loaded.
#pragma once

#include <cstdint>
#include <map>
#include <span>
#include <string>
#include <vector>

namespace hone {

// Text that changes with the machine code of the program or shared library that holds `address`.
std::string CodeIdentity(const void* address);

// Of the program and all libraries that it has loaded.
std::string CodeIdentity();

// Where the program or library that holds `address` was loaded, or zero.
uintptr_t BaseOfCodeAt(const void* address);

inline constexpr uintptr_t kAddressesEnd = uintptr_t{1} << 48;

using ByteRange = std::span<const std::byte>;

// The global and static variables of those whose paths are wanted. The program's path is empty.
std::vector<ByteRange> VariablesOf(bool (*is_wanted)(std::string_view path));

// Their thread_local ones, of this thread.
std::vector<ByteRange> ThreadsVariablesOf(bool (*is_wanted)(std::string_view path));

// All of their variables and tables, and the pages with the loader's records of them and this
// thread.
std::vector<ByteRange> DataOfLoadedCode();

// From now on, those call these addresses for the functions that they import under these names.
void RedirectImports(bool (*is_wanted)(std::string_view path),
                     const std::map<std::string_view, void*>& functions);

std::vector<ByteRange> Without(std::vector<ByteRange> ranges, const std::vector<ByteRange>& holes);

}  // namespace hone
