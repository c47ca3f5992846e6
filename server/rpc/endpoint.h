#pragma once

#include <optional>
#include <string>

#include "base/file_lock.h"
#include "server/file_watch.h"

namespace hone::server {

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

  // Whether the socket or its lock has been removed, as by a cleaner of /tmp.
  bool IsLost() const { return socket_file_.IsLost() || lock_file_.IsLost(); }

  // Makes anew what is lost. It fails as Claim does, and can be tried again.
  Status Reclaim();

  // Takes no more connections. The claim lasts until this is destroyed.
  void Close();

 private:
  Endpoint(std::filesystem::path path, std::optional<gid_t> group);

  std::filesystem::path path_;
  std::optional<gid_t> group_;
  bool in_private_folder_;
  std::optional<FileLock> lock_;
  UniqueFd listener_;
  FileWatch lock_file_, socket_file_;
};

}  // namespace hone::server
