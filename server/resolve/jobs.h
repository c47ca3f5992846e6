#pragma once

#include <map>
#include <mutex>
#include <optional>

#include "base/numbers.h"
#include "hone/v1/messages.pb.h"
#include "server/resolve/catalog.h"

namespace hone {

// What an answer is made from.
struct Basis {
  VerdictPtr verdict;  // Null for a prediction, or the default.
  v1::Source source;
  std::shared_ptr<const Prediction> prediction = {};
};

// Holds each job's first answer for each key, so that its ranks agree. A job ends when it has had
// no member and no request for a while. Thread-safe.
class Jobs {
 public:
  using Membership =
      std::shared_ptr<void>;  // Lasts until it is destroyed, which this must outlive.

  explicit Jobs(Seconds linger) : linger_(linger) {}

  std::optional<Basis> Held(const std::string& job, const std::string& key);

  // Returns what the job holds for the key, which is `basis` if that was nothing. With no job, it
  // is `basis`. These fail with kResourceExhausted if there are too many jobs or answers.
  StatusOr<Basis> Hold(const std::string& job, const std::string& key, const Basis& basis);
  StatusOr<Membership> Join(const std::string& job);

  // Forgets the jobs that have ended. Call it now and then.
  void Tidy();

 private:
  struct Job {
    int members = 0;
    Clock::time_point last_seen;
    std::unordered_map<std::string, Basis> held;
  };

  StatusOr<Job*> Touch(const std::string& name);

  const Seconds linger_;
  std::mutex mutex_;  // Guards the rest.
  std::map<std::string, Job> jobs_;
  size_t held_ = 0;  // By all of them.
};

}  // namespace hone
