#pragma once

#include <map>
#include <mutex>
#include <optional>

#include "base/numbers.h"
#include "hone/v1/route.pb.h"
#include "server/resolve/catalog.h"

namespace hone {

// What an answer is made from.
struct Basis {
  VerdictPtr verdict;  // Null for a prediction, or the default.
  v1::Source source;
  std::shared_ptr<const Prediction> prediction = {};

  // The verdict was measured on the very problem that is asked.
  bool exact() const { return source == v1::SOURCE_CACHE || source == v1::SOURCE_TUNED; }
};

// Holds each job's first verdict for each key, so that its ranks agree. Until there is one, it
// holds the first guess. A job ends when it has had no member and no request for a while.
// Thread-safe.
class Jobs {
 public:
  using Membership =
      std::shared_ptr<void>;  // Lasts until it is destroyed, which this must outlive.

  explicit Jobs(Seconds linger) : linger_(linger) {}

  // None unless it is a verdict.
  std::optional<Basis> Held(const std::string& job, const std::string& key);

  // Returns what the job holds for the key, once it has been given `basis`. With no job, it is
  // `basis`. These fail with kResourceExhausted if there are too many jobs or answers.
  StatusOr<Basis> Hold(const std::string& job, const std::string& key, const Basis& basis);
  StatusOr<Membership> Join(const std::string& job);

  // What a rank is to hear of a routed call at `clock`. That is the job's first decision, or else
  // `latest`; but none if a rank has got that far without a decision.
  StatusOr<std::optional<v1::RouteResponse>> Agree(const std::string& job, const std::string& key,
                                                   int64_t clock, const v1::RouteResponse& latest);

  // Forgets the jobs that have ended. Call it now and then.
  void Tidy();

 private:
  struct Route {
    int64_t undecided_until = -1;
    std::optional<v1::RouteResponse> decision;
  };
  struct Job {
    int members = 0;
    Clock::time_point last_seen;
    std::unordered_map<std::string, Basis> held;
    std::unordered_map<std::string, Route> routes;  // They end with the ranks, whose clocks do.
  };

  StatusOr<Job*> Touch(const std::string& name);

  const Seconds linger_;
  std::mutex mutex_;  // Guards the rest.
  std::map<std::string, Job> jobs_;
  size_t held_ = 0;  // Answers and routes, of all of them.
};

}  // namespace hone
