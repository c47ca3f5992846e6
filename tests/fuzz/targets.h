// Everything that reads untrusted bytes, for libFuzzer and for the seeded run among the tests.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "base/status.h"

namespace hone::fuzz {

struct Target {
  // Returns why the input was refused. It aborts if an accepted one breaks a promise.
  Status (*read)(const std::string& input);
  std::vector<std::string> seeds;  // All are accepted.
};

std::map<std::string, Target> Targets();

}  // namespace hone::fuzz
