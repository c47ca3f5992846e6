#include "client/cpp/tunable/statics.h"

#include <stdio_ext.h>

#include <algorithm>
#include <array>
#include <bit>
#include <cstdlib>
#include <cstring>

#include "base/hash.h"

// The C library's list of open files.
extern "C" {
extern FILE* _IO_list_all;  // NOLINT
void _IO_list_lock();       // NOLINT
void _IO_list_unlock();     // NOLINT
}

namespace hone::internal {
namespace {

constexpr size_t kHashedAtOnce = 1 << 20;

// As libstdc++ and libc++ lay one out.
struct Vector {
  const std::byte* begin;
  const std::byte* end;
  const std::byte* limit;
};

// The C library tells where it keeps their states only when it is given others. So this asks at the
// program's start, before any thread draws.
std::array<ByteRange, 2> FindGenerators() noexcept {
  constexpr size_t kRandBytes = 128;
  alignas(int32_t) std::array<char, kRandBytes> other{};
  char* const of_rand = initstate(1, other.data(), other.size());
  setstate(of_rand);

  std::array<uint16_t, 3> seed{};
  const uint16_t* const replaced = seed48(seed.data());  // NOLINT(concurrency-mt-unsafe)
  std::copy_n(replaced, seed.size(), seed.begin());
  seed48(seed.data());  // NOLINT(concurrency-mt-unsafe)
  const auto* const of_drand48 =
      reinterpret_cast<const std::byte*>(replaced) - offsetof(drand48_data, __old_x);
  return {std::as_bytes(std::span(of_rand, kRandBytes)), {of_drand48, sizeof(drand48_data)}};
}

const std::array<ByteRange, 2> kGenerators = FindGenerators();

// By this thread, and into any file's buffer.
std::string Written() {
  std::ifstream counters("/proc/thread-self/io");
  std::string line;
  while (std::getline(counters, line) && !line.starts_with("wchar:")) continue;
  size_t buffered = 0;
  _IO_list_lock();
  for (FILE* file = _IO_list_all; file != nullptr; file = file->_chain)
    buffered += __fwriting(file) != 0 ? __fpending(file) : 0;
  _IO_list_unlock();
  return line + " " + std::to_string(buffered);
}

}  // namespace

Statics::Statics(const void* home, std::vector<ByteRange> ignored)
    : ignored_(std::move(ignored)), variables_(Without(VariablesOf(home), ignored_)) {
  memory_.rdbuf()->pubsetbuf(nullptr, 0);
  memory_.open("/proc/self/mem", std::ios::binary);
  before_ = Read();
}

std::string_view Statics::Change() {
  const Reading now = Read();
  if (now.written != before_.written) return "something is printed or written to a file";
  if (now.generators != before_.generators) return "rand or drand48 advances";
  return now.variables != before_.variables ? "a global or static variable changes" : "";
}

Statics::Reading Statics::Read() {
  std::vector<ByteRange> vectors;
  const size_t variables = HashOf(variables_, &vectors);
  return {.variables = variables ^ HashOf(Without(vectors, ignored_)),
          .generators = HashOf({kGenerators.begin(), kGenerators.end()}),
          .written = Written()};
}

// It also collects the elements of what look like vectors there, as a conservative collector would.
size_t Statics::HashOf(const std::vector<ByteRange>& ranges, std::vector<ByteRange>* vectors) {
  size_t hash = 0;
  std::string chunk;
  for (const ByteRange range : ranges) {
    for (size_t at = 0; at < range.size(); at += kHashedAtOnce) {
      chunk.resize(std::min(kHashedAtOnce + sizeof(Vector), range.size() - at));
      if (!Copy(chunk.data(), &range[at], chunk.size())) continue;
      hash = std::rotl(hash, 1) ^ Hash64(chunk);
      for (size_t word = -std::bit_cast<uintptr_t>(&range[at]) % alignof(Vector);
           vectors != nullptr && word + sizeof(Vector) <= chunk.size(); word += alignof(Vector)) {
        Vector found{};
        std::memcpy(&found, &chunk[word], sizeof found);
        if (found.begin < found.end && found.end <= found.limit &&
            IsBlockOf(found.begin, found.limit - found.begin))
          vectors->emplace_back(found.begin, found.end);
      }
    }
  }
  return hash;
}

// Whether malloc seems to have given it for that size. It keeps a block's size just before it.
bool Statics::IsBlockOf(const std::byte* address, size_t bytes) {
  constexpr size_t kMostSlack = 2 << 16;  // A large one is rounded up to pages.
  size_t size = 0;
  return std::bit_cast<uintptr_t>(address) % alignof(std::max_align_t) == 0 &&
         std::bit_cast<uintptr_t>(address) < kAddressesEnd &&
         Copy(&size, address - sizeof size, sizeof size) && size - bytes < kMostSlack;
}

bool Statics::Copy(void* to, const void* from, size_t bytes) {
  memory_.clear();
  return !memory_.seekg(std::bit_cast<std::streamoff>(from))
              .read(static_cast<char*>(to), static_cast<std::streamsize>(bytes))
              .fail();
}

}  // namespace hone::internal
