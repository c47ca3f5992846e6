#pragma once

#include <array>
#include <deque>
#include <map>
#include <mutex>
#include <optional>

#include "storage/store.h"

namespace hone::server {

// The sizes of a store's verdicts in one region, in about 50 bytes each. It reads them when
// it is first asked. Thread-safe.
class Neighbourhood {
 public:
  // The store must outlive it. `rank` is the number of sizes that the region's form has.
  Neighbourhood(const storage::Store& store, storage::Region region, size_t rank)
      : store_(store), region_(std::move(region)), rank_(rank) {}

  // It must hear of each of its keys that comes or goes after it is made. This never waits for a
  // search.
  void Hear(const storage::Record& verdict, bool has_come);

  // By the ratios of their sizes, nearest first.
  std::vector<storage::VerdictPtr> Nearest(std::span<const int64_t> sizes, size_t count,
                                           std::optional<uint64_t> setting);

  size_t bytes() const { return bytes_; }

 private:
  struct Resident {
    std::array<char, 32> key{};
    uint64_t setting;

    std::string_view id() const { return {key.data(), key.size()}; }
  };
  struct Newcomer {
    uint64_t setting;
    std::vector<int64_t> sizes;
  };

  void Add(const storage::Member& member);
  void CatchUp();
  std::vector<std::string> NearestKeys(std::span<const int64_t> sizes, size_t count,
                                       std::optional<uint64_t> setting);

  const storage::Store& store_;
  const storage::Region region_;
  const size_t rank_;
  std::atomic<size_t> bytes_ = 0;

  std::mutex mutex_;  // Guards the next three.
  bool has_read_ = false;
  std::deque<Resident> residents_;
  std::vector<float> log_sizes_;  // Beside each other, so that a scan is quick.

  std::mutex news_mutex_;
  std::map<std::string, std::optional<Newcomer>, std::less<>> news_;  // Empty if it has gone.
};

}  // namespace hone::server
