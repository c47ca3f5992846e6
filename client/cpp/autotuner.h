#pragma once

#include <atomic>

#include "base/lru_cache.h"
#include "base/numbers.h"
#include "client/cpp/connection.h"
#include "client/cpp/entrants.h"

namespace hone {

// One key of a caller's function.
struct Contest {
  std::string name;
  std::map<std::string, std::string> key;
  std::string code;  // Any text that changes when the candidates do. Its hash is in the key.
  std::optional<Stream>
      stream;  // Where they queue work, in the thread's CUDA context; none on the CPU.
  bool has_reference = false;  // Otherwise the default gives the expected outputs.
  Rules rules = {};
};

struct Pick {
  v1::Strategy strategy;
  v1::Source source = v1::SOURCE_DEFAULT;  // The default stands in for a moment only.
  double time_us = 0;
  std::vector<v1::Trial> trials = {};  // What this process has measured for it.
};

using PickPtr = std::shared_ptr<const Pick>;

// Chooses between a caller's own functions, once for all processes. Thread-safe.
class Autotuner {
 public:
  using Warn = std::function<void(const std::string&)>;

  // `warn` hears, once, that there is no daemon, and of each tune in which a candidate was wrong.
  Autotuner(Config config, StatusOr<Connection> connection, Warn warn);

  // The process's own, from hone.toml and the HONE_* variables. It warns on standard error.
  static const StatusOr<Autotuner*>& Shared();

  // `memo` is any text that is equal only for equal contests in this process. Null if it is new.
  PickPtr Find(std::string_view memo);

  // Asks the daemon, and measures if this process gets the lease, or if there is no daemon. The
  // arguments are as they were afterwards: the caller then runs the pick. During a stream capture
  // it measures nothing, and a miss gets the default.
  StatusOr<PickPtr> Choose(const std::string& memo, const Contest& contest, Entrants& entrants);

 private:
  struct Kept {
    PickPtr pick;
    Clock::time_point until;
  };

  StatusOr<v1::Offer> OfferOf(const Contest& contest) const;
  StatusOr<Pick> Measure(const Contest& contest, const v1::Offer& offer, Entrants& entrants,
                         Status daemon);

  const Config config_;
  const StatusOr<Connection> connection_;
  const Warn warn_;
  std::atomic<bool> warned_ = false;
  StreamGaugeMaker gauge_maker_;
  std::mutex mutex_;
  LruCache<Kept> picks_;  // Guarded by mutex_.
};

}  // namespace hone
