// Notices what a C++ function does beyond its arguments and its captures.
#pragma once

#include <fstream>
#include <string>
#include <string_view>
#include <vector>

#include "base/loaded_code.h"

namespace hone::internal {

// The variables of one program or library with the elements of its vectors, the C library's random
// generators, and how much has been written to files. It cannot tell which thread changes them.
class Statics {
 public:
  // `home` is any address in that program or library. Changes in `ignored` do not count.
  Statics(const void* home, std::vector<ByteRange> ignored);

  // In words, what has changed since it was made, if anything has. Only that thread may ask.
  std::string_view Change();

 private:
  struct Reading {
    size_t variables = 0;  // These two are hashes.
    size_t generators = 0;
    std::string written;
  };

  Reading Read();
  size_t HashOf(const std::vector<ByteRange>& ranges, std::vector<ByteRange>* vectors = nullptr);
  bool IsBlockOf(const std::byte* address, size_t bytes);
  bool Copy(void* to, const void* from, size_t bytes);

  // Through this, it is no fault to read what another thread has freed, or a sanitizer guards.
  std::ifstream memory_;
  const std::vector<ByteRange> ignored_;
  const std::vector<ByteRange> variables_;
  Reading before_;
};

}  // namespace hone::internal
