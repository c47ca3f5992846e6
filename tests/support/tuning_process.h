// For tests of C++ functions as candidates.
#pragma once

#include "client/cpp/tunable/tunable.h"
#include "tests/support/daemon.h"

namespace hone::test {

inline constexpr auto kOneKey = [](const auto&...) { return 0; };

inline int Echo(int x) { return x; }

// What one process has: its own tuner, and the warnings that it has heard.
struct Process {
  explicit Process(const Daemon& daemon)
      : tuner(daemon.config(), Connection::Open(daemon.config()),
              [this](const std::string& warning) { warnings.push_back(warning); }) {}

  std::vector<std::string> warnings;
  Autotuner tuner;
};

}  // namespace hone::test
