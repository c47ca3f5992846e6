// Notices what a C++ function does beyond its arguments and its own captures.
#pragma once

#include <filesystem>
#include <map>
#include <string_view>

#include "client/cpp/tunable/footprint.h"

namespace hone::internal {

// It watches the program's memory, the C library's random generators, and files. It cannot tell
// which thread changes the memory.
class SideEffects {
 public:
  explicit SideEffects(Surroundings surroundings);

  // kFailedPrecondition if it could miss an effect.
  const Status& status() const { return footprint_.status(); }

  // In words, what has changed since it was made, if anything has. Only that thread may ask.
  std::string_view Change();

 private:
  bool HasWritten() const;

  Footprint footprint_;
  size_t generators_ = 0;  // These two are hashes.
  size_t offsets_ = 0;
  int64_t written_ = 0;  // Bytes, by the whole process.
  std::map<std::filesystem::path, int64_t> written_by_threads_;
};

}  // namespace hone::internal
