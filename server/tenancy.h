// Keeps one client's settings from applying to another, and any client's from being ignored.
#pragma once

#include <functional>
#include <mutex>
#include <optional>
#include <set>

#include "config/terms.h"

namespace hone::server {

// Decides whether this daemon is the one that a caller expects. If it is not, the caller is refused
// by the setting's name. A daemon that a client has started leaves instead, if nobody is using it
// and the caller can start the right one. Thread-safe.
class Tenancy {
 public:
  // Another client's settings do not matter to a call that only looks at the daemon, and its
  // compilers only to one that brings host code.
  enum class Visit { kLook, kUse, kCompile };

  // What a daemon knows if a client has started it.
  struct OnDemand {
    pid_t starter = 0;
    Config standing;
  };

  // `has_work` tells of what outlasts its caller. Once `leave` returns, the socket must be gone.
  Tenancy(const Config& config, const std::optional<OnDemand>& on_demand,
          std::function<bool()> has_work, std::function<void()> leave);

  // `socket` is the caller's connection; negative for TCP. Fails with kUnavailable if the caller is
  // to start another daemon.
  Status Admit(const Terms& terms, int socket, Visit visit);

 private:
  bool IsNeededBeside(pid_t caller);
  void ForgetEnded();

  const Digests settings_;
  const Config::Standing standing_;
  const std::string compilers_ = DigestOfCompilers();
  const bool on_demand_;
  const HardLimits limits_ = HardLimits::OfThisProcess();
  const std::function<bool()> has_work_;
  const std::function<void()> leave_;
  std::vector<std::string> starters_settings_;  // Where it differs from the standing files.

  std::mutex mutex_;
  std::set<pid_t> tenants_;  // The processes that it has served. Guarded by mutex_.
  bool leaving_ = false;     // Guarded by mutex_.
};

}  // namespace hone::server
