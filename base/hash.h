#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace hone {

// XXH3-128 as 32 hexadecimal digits. Keys and modules are stored under it, so it never changes.
std::string Hash(std::string_view bytes);

// For tables in memory.
uint64_t Hash64(std::string_view bytes);

}  // namespace hone
