#pragma once

#include <mutex>

#include "base/lru_cache.h"
#include "client/routing/awaited.h"
#include "client/routing/daemon.h"
#include "client/routing/demand.h"
#include "kernels/launch/gauges.h"

namespace hone::routing {

// What all of a router's buckets use. Thread-safe.
struct Services {
  std::shared_ptr<Daemon> daemon;
  std::string library;  // Its name and version.
  TaskQueue tasks = {};
  kernels::StreamGaugeMaker gauge_maker = {};
  std::atomic<int> contests = 0;  // Being held now.
};

// What has become of a bucket's calls. Times are in microseconds for one call; zero if unknown.
struct Row {
  std::string name;
  Problems problems;  // Of the first call.
  int64_t calls = 0;
  bool runs_hone = false;
  bool queued = false;  // A tune or a contest is to come.
  std::string detail;   // Hone's strategy, or why the rival runs.
  double rival_us = 0;  // From the contest, or else from the program's own calls.
  double hone_us = 0;
  double gained_us = 0;  // By all its calls.
};

// The calls of one operator whose sizes anchor alike, and the one decision for all of them. The
// rival runs until the daemon has tuned one such call, and the winner has beaten it in a contest.
// Each shape then needs only a plan, and the latest few keep theirs.
//
// A shape that is called often, and runs on another's verdict, becomes a bucket by itself, so that
// it is tuned and contested too. Thread-safe.
class Bucket {
 public:
  // With no level, it is for this call's shape alone. `services` must outlive it.
  Bucket(Services& services, const LibraryCall& call, std::optional<v1::Level> level,
         const Moment& now);

  // `kernels` run the call until the bucket has a decision of its own.
  Outcome Run(LibraryCall& call, const Moment& now, KernelsPtr kernels = nullptr);

  void Describe(std::vector<Row>& rows);
  int64_t first_clock() const { return first_clock_; }

 private:
  struct Shape {
    Awaited<KernelsPtr> fetched;
    KernelsPtr kernels;
    KernelsPtr forced;  // For Moment::always.
    int64_t calls = 0;
    std::shared_ptr<Bucket> own;

    KernelsPtr fitting() const { return kernels && !kernels->ill_fitting() ? kernels : nullptr; }
  };

  bool decided() const;
  bool IsHones(const LibraryCall& call, const Moment& now) const;
  Outcome OutcomeSoFar() const;
  void Consult(LibraryCall& call, const Moment& now, bool due);
  void Settle(LibraryCall& call, const Moment& now);
  Status Contest(LibraryCall& call, const v1::Offer& offer);
  std::function<StatusOr<v1::RouteResponse>()> RouteCall(const LibraryCall& call,
                                                         const Moment& now);
  void Hear(const StatusOr<v1::RouteResponse>& reply);
  Shape& ShapeOf(const LibraryCall& call);
  Shape& Visit(LibraryCall& call, const Moment& now, bool due);
  KernelsPtr Force(LibraryCall& call, const Moment& now);
  Topic TopicOf(const LibraryCall& call) const;
  void Count(const LibraryCall& call, const Kernels* kernels);

  Services& services_;
  const bool exact_;
  const int64_t first_clock_;
  bool routable_;  // It has problems that Hone may take. Set once.
  v1::Offer contest_;

  std::mutex mutex_;  // Guards the rest.
  Row row_;
  Demand demand_;
  double reported_us_ = 0;  // Of the gain.
  int64_t next_ask_ = 0;
  bool waited_ = false;
  Awaited<v1::RouteResponse> reply_;
  v1::RouteResponse advice_;
  LruCache<std::shared_ptr<Shape>> shapes_;
};

}  // namespace hone::routing
