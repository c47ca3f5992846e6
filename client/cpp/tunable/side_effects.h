// Notices what a C++ function does beyond its arguments and its own captures.
#pragma once

#include <filesystem>
#include <map>
#include <string>

#include "client/cpp/lease/quiet.h"
#include "client/cpp/tunable/call_spy.h"
#include "client/cpp/tunable/footprint.h"

namespace hone::internal {

// It watches the program's memory, the C library's random generators, files and sockets. It mostly
// cannot tell which thread changes them.
class SideEffects {
 public:
  explicit SideEffects(Surroundings surroundings);

  // kFailedPrecondition if it could miss an effect.
  const Status& status() const { return status_; }

  // In words, what has changed since it was made, if anything has. Only that thread may ask.
  std::string Change();

 private:
  bool HasWritten() const;

  const Quiet quiet_;
  const CallSpy spy_;
  const Threads threads_;
  std::optional<Footprint> footprint_;
  Status status_;
  std::string code_;
  size_t generators_ = 0;  // These two are hashes.
  size_t offsets_ = 0;
  int64_t written_ = 0;  // Bytes, by the whole process.
  std::map<std::filesystem::path, int64_t> written_by_threads_;
};

}  // namespace hone::internal
