#pragma once

#include <optional>
#include <string>

#include "base/file_lock.h"

namespace hone {

// A Unix socket that this daemon has claimed.
//
// gRPC would silently take over a live one, and tells nothing of who is calling, so the daemon
// listens on it itself.
class Endpoint {
 public:
  // Fails with kAlreadyExists if a daemon has the address. Callers queue until they are accepted.
  // Only this user and `group` can open it.
  static StatusOr<Endpoint> Claim(const std::filesystem::path& path, std::optional<gid_t> group);

  Endpoint(Endpoint&&) = default;
  ~Endpoint() { Close(); }

  int fd() const { return listener_.get(); }

  // The next waiting connection, if there is one.
  UniqueFd Accept() const;

  // Takes no more connections. The claim lasts until this is destroyed.
  void Close();

 private:
  Endpoint() = default;

  std::filesystem::path path_;
  std::optional<FileLock> lock_;
  UniqueFd listener_;
};

}  // namespace hone
