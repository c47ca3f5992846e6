// Notices what a C++ function does beyond its arguments and its captures.
#pragma once

#include <string>
#include <vector>

#include "base/loaded_code.h"

namespace hone::internal {

// The variables of one program or library, the state of `rand`, and how much this thread has
// written to files. It cannot tell which thread has changed a variable.
class Statics {
 public:
  // `home` is any address in that program or library. Changes in `ignored` do not count.
  Statics(const void* home, std::vector<ByteRange> ignored);

  // Since it was made. Only the thread that made it may ask.
  bool HaveChanged() const { return Read() != before_; }

 private:
  struct Reading {
    std::vector<size_t> hashes;  // Of `ranges_`.
    std::string written;
    size_t buffered = 0;  // By standard output.

    bool operator==(const Reading&) const = default;
  };

  Reading Read() const;

  std::vector<ByteRange> ranges_;
  Reading before_;
};

}  // namespace hone::internal
