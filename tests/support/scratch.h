#pragma once

#include <cstdlib>
#include <filesystem>
#include <string>

#include "tests/support/check.h"

namespace hone::test {

// An empty folder, removed with all that it holds when this is destroyed.
class Scratch {
 public:
  Scratch() {
    std::string pattern = "/tmp/hone-test-XXXXXX";  // A socket's path must be short.
    REQUIRE(mkdtemp(pattern.data()) != nullptr);
    path_ = pattern;
  }
  ~Scratch() {
    std::error_code ignored;
    std::filesystem::remove_all(path_, ignored);
  }
  Scratch(const Scratch&) = delete;
  Scratch& operator=(const Scratch&) = delete;

  const std::filesystem::path& path() const { return path_; }
  std::filesystem::path operator/(const std::string& name) const { return path_ / name; }

 private:
  std::filesystem::path path_;
};

}  // namespace hone::test
