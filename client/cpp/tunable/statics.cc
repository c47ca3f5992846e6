#include "client/cpp/tunable/statics.h"

#include <stdio_ext.h>

#include <array>
#include <bit>
#include <cstdlib>
#include <fstream>
#include <string_view>

namespace hone::internal {
namespace {

// The C library tells where it keeps that only when it is given another place. So this asks at the
// program's start, before any thread draws.
ByteRange FindStateOfRand() noexcept {
  constexpr size_t kBytes = 128;
  alignas(int32_t) std::array<char, kBytes> other{};
  char* const state = initstate(1, other.data(), other.size());
  setstate(state);
  return std::as_bytes(std::span(state, kBytes));
}

const ByteRange kStateOfRand = FindStateOfRand();

std::string WrittenByThisThread() {
  std::ifstream counters("/proc/thread-self/io");
  std::string line;
  while (std::getline(counters, line) && !line.starts_with("wchar:")) continue;
  return line;
}

}  // namespace

Statics::Statics(const void* home, std::vector<ByteRange> ignored)
    : ranges_(VariablesOf(home, std::move(ignored))) {
  ranges_.push_back(kStateOfRand);
  before_ = Read();
}

Statics::Reading Statics::Read() const {
  Reading reading{.hashes = {}, .written = WrittenByThisThread(), .buffered = __fpending(stdout)};
  const std::hash<std::string_view> hash;  // No sanitizer sees it read the gaps between variables.
  for (const ByteRange range : ranges_)
    reading.hashes.push_back(hash({std::bit_cast<const char*>(range.data()), range.size()}));
  return reading;
}

}  // namespace hone::internal
