#pragma once

#include <thread>

#include "base/unique_fd.h"
#include "tests/support/daemon.h"

namespace hone::test {

// Stands between clients and a daemon, one connection at a time, and cuts each after a random
// number of bytes or a short silence. To both sides it is as if the other had been killed.
class FaultyRelay {
 public:
  explicit FaultyRelay(const Daemon& daemon);

  const Config& config() const { return config_; }  // For a client that goes through it.
  int cuts() const { return cuts_; }

 private:
  void Run(const std::stop_token& stop);

  const std::filesystem::path daemon_;
  Config config_;
  const UniqueFd listener_;
  std::atomic<int> cuts_ = 0;
  std::jthread thread_;
};

}  // namespace hone::test
