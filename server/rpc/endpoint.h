#pragma once

#include <optional>
#include <string>

#include "base/file_lock.h"

namespace hone {

// An address that this daemon has claimed.
//
// gRPC would silently take over a live Unix socket, and tells nothing of who is calling, so the
// daemon listens on Unix sockets itself. A TCP address is only claimed when gRPC binds it.
class Endpoint {
 public:
  // Fails with kAlreadyExists if a daemon has the address. Callers queue until they are accepted.
  static StatusOr<Endpoint> Claim(const std::string& address);

  Endpoint(Endpoint&&) = default;
  ~Endpoint() { Close(); }

  const std::string& address() const { return address_; }

  // The listening socket; negative for TCP.
  int fd() const { return listener_.get(); }

  // The next waiting connection, if there is one and it comes from this user or root.
  UniqueFd Accept() const;

  // Takes no more connections. The claim lasts until this is destroyed.
  void Close();

 private:
  explicit Endpoint(std::string address) : address_(std::move(address)) {}

  std::string address_;
  std::filesystem::path path_;
  std::optional<FileLock> lock_;
  UniqueFd listener_;
};

// Who is behind what gRPC calls a peer: "uid 1000, pid 4242 (python)", or a network address.
std::string CallerName(const std::string& peer);

// Whether that is known to be this process's user, or root.
bool IsOwnUser(const std::string& peer);

}  // namespace hone
