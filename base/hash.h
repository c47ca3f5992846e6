#pragma once

#include <array>
#include <cstdint>
#include <string>
#include <string_view>

namespace hone {

// The first 32 hexadecimal digits of SHA-256. Keys and modules are stored under it, so it never
// changes, and no user can make theirs take the place of another's.
std::string Hash(std::string_view bytes);

// The same, of bytes that come in pieces.
class Hasher {
 public:
  Hasher();
  void Add(std::string_view bytes);
  std::string Finish();

 private:
  alignas(8) std::array<char, 128> state_{};
};

// For tables in memory.
uint64_t Hash64(std::string_view bytes);

}  // namespace hone
