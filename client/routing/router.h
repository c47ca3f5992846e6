#pragma once

#include "client/routing/bucket.h"

namespace hone::routing {

// While it lives, this thread's calls run the library's kernels, unseen. A rival may be made of
// other routed operators, which are part of it.
class Unrouted {
 public:
  Unrouted() : was_(std::exchange(Flag(), true)) {}
  ~Unrouted() { Flag() = was_; }
  Unrouted(const Unrouted&) = delete;
  Unrouted& operator=(const Unrouted&) = delete;

  bool nested() const { return was_; }

 private:
  static bool& Flag() {
    thread_local bool unrouted = false;
    return unrouted;
  }

  const bool was_;
};

// Decides whose kernel runs each call of a library's operators, from one table of buckets.
// Thread-safe. A forked child must neither use nor destroy its parent's.
class Router final : public Routing {
 public:
  struct Options {
    std::string library;  // Its name and version, for which contests hold.
    std::function<void(const std::string& problem)> record = {};  // A line of a workload file.
    std::function<bool()> interrupted = {};  // Asked now and then while a call waits for a tune.

    // Host tensors travel to the daemon and back, which no real library is slow enough to lose to.
    // With this, tests can have them tuned and contested all the same.
    bool routes_host = false;
  };

  struct alignas(4) Modes {  // So that they fit one atomic word.
    bool wait;               // As in Moment.
    bool always;             // Likewise.
    bool record;             // Each call's problems go to Options::record.
  };

  Router(Connection connection, Options options);

  Outcome Run(LibraryCall& call) override;
  bool insists() const override;
  void MakeRoom() override;

  void SetModes(Modes modes) { modes_ = modes; }  // For all threads.

  // Has the daemon started ahead of the first call, and does not wait for that.
  void Wake();

  // A row for each bucket, oldest first.
  std::vector<Row> Rows();

  // Ends its own thread. Calls go on with the kernels that they have.
  void Close() { services_.tasks.Close(); }

 private:
  std::shared_ptr<Bucket> BucketOf(const LibraryCall& call, const Moment& now);
  void Record(const LibraryCall& call) const;

  const Options options_;
  const v1::Level level_;
  const bool in_job_;
  Services services_;
  std::atomic<Modes> modes_ = Modes();
  std::atomic<int64_t> clock_ = 0;
  std::atomic<Clock::time_point> room_until_;
  std::mutex mutex_;
  LruCache<std::shared_ptr<Bucket>> buckets_;  // Guarded by mutex_.
};

}  // namespace hone::routing
