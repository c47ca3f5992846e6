#pragma once

#include <memory>
#include <mutex>

#include "server/access/users_file.h"
#include "server/log/log.h"

namespace hone::server {

// What a call shows of who makes it.
struct Credentials {
  int socket = -1;        // Its Unix socket, which Admits has let in; negative over TCP.
  std::string token;      // Empty if it has none.
  std::string certified;  // The common name of its verified certificate, if it has one.
};

// Decides who may call what. Thread-safe.
class Access {
 public:
  // Counts as one of its user's calls until it is destroyed, which the Access must outlive.
  struct Pass {
    User user;
    std::shared_ptr<void> place = {};
  };

  // Fails with kInvalidArgument if the settings would leave TCP open without saying so.
  static StatusOr<std::unique_ptr<Access>> Open(const Config& config, bool on_tcp, const Log& log);

  std::optional<gid_t> group() const { return group_; }

  // Every call is then the daemon's own user's, and needs no credentials.
  bool is_private() const { return !group_ && !on_tcp_; }

  // Whether a new connection to the Unix socket is served at all.
  bool Admits(int socket) const;

  // Fails with kUnauthenticated, kPermissionDenied, or kResourceExhausted for one call too many.
  StatusOr<Pass> Admit(const Credentials& credentials, Role needed);

  // Takes in any change to the file of users. Call it now and then, from one thread.
  void Refresh();

 private:
  Access(Config config, bool on_tcp, Log log);

  Status ReadUsers();
  StatusOr<User> Identify(const Credentials& credentials) const;

  const Config config_;
  const bool on_tcp_;
  const Log log_;
  std::optional<gid_t> group_;
  Clock::time_point refreshed_;  // These two are Refresh's own.
  Status users_problem_;

  mutable std::mutex mutex_;  // Guards the rest.
  UsersFile users_;
  std::map<std::string, int64_t> calls_;  // In progress, by user.
};

}  // namespace hone::server
