#pragma once

#include <map>
#include <mutex>
#include <optional>

#include "base/numbers.h"
#include "hone/v1/route.pb.h"
#include "server/fleet/fleet.h"
#include "server/resolve/query.h"
#include "server/resolve/resolution.h"

namespace hone::server {

// Holds each job's first verdict for each key, so that its ranks agree. Until there is one, it
// holds the first guess. A job ends when it has had no member and no request for a while.
//
// For a job that spans nodes, the first verdict is the first that any of them has told the fleet
// of. So a node's first answer for a key waits for the fleet. Thread-safe.
class Jobs {
 public:
  using Membership =
      std::shared_ptr<void>;  // Lasts until it is destroyed, which this must outlive.

  // `fleet` must outlive it.
  Jobs(Seconds linger, Fleet& fleet) : linger_(linger), fleet_(fleet) {}

  // What this node holds. None unless it is a verdict.
  std::optional<Resolution> Held(const JobId& job, const std::string& key);

  // The verdict that the job's nodes have agreed on for a key or a bucket. If there is none yet,
  // any verdict in `proposal` becomes it.
  std::optional<Resolution> Agreed(const JobId& job, const std::string& name,
                                   const Resolution& proposal = {});

  // What the job's other nodes have agreed on for the query's key, or else for its bucket.
  std::optional<Resolution> FindOnOtherNodes(const CheckedQuery& query);

  // Proposes a verdict to those nodes, for the query's key if `exact`, and otherwise for its
  // bucket.
  void ShareWithOtherNodes(const CheckedQuery& query, const Resolution& resolution, bool exact);

  // Returns what the job holds for the key, once it has been given `resolution`. With no job, it is
  // `resolution`. These fail with kResourceExhausted if there are too many jobs or answers.
  StatusOr<Resolution> Hold(const JobId& job, const std::string& key, Resolution resolution);
  StatusOr<Membership> Join(const std::string& job);

  // What a rank is to hear of a routed call. That is the job's first decision, or else `latest`;
  // but none if a rank has got as far as the request without a decision.
  StatusOr<std::optional<v1::RouteResponse>> Route(const JobId& job, const std::string& key,
                                                   const v1::RouteRequest& request,
                                                   const v1::RouteResponse& latest);

  bool HasDecided(const JobId& job, const std::string& key);  // Of such a call, on this node.

  // Forgets the jobs that have ended, and tells the fleet of the others. Call it now and then.
  void Tidy();

 private:
  struct Routing {
    int64_t undecided_until = -1;
    std::string undecided_in;  // The last period in which the fleet has ruled out a decision.
    std::optional<v1::RouteResponse> decision;
  };
  struct Job {
    int members = 0;
    bool spans_nodes = false;
    Clock::time_point last_seen;
    std::unordered_map<std::string, Resolution> held;
    std::unordered_map<std::string, Routing> routes;  // They end with the ranks, whose clocks do.
  };

  // These need mutex_.
  StatusOr<Job*> Touch(const JobId& id);
  StatusOr<Routing*> RoutingOf(const JobId& job, const std::string& key);

  std::optional<v1::RouteResponse> AgreedRoute(const JobId& job, const std::string& name,
                                               const std::optional<v1::RouteResponse>& decision);

  const Seconds linger_;
  Fleet& fleet_;
  std::mutex mutex_;  // Guards the rest.
  std::map<std::string, Job> jobs_;
  size_t held_ = 0;  // Answers and routes, of all of them.
};

}  // namespace hone::server
