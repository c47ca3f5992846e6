#pragma once

#include <memory>

#include "server/devices/probe.h"
#include "server/live/explorations.h"
#include "server/live/verdict_feed.h"
#include "server/resolve/answer_cache.h"
#include "server/resolve/chooser.h"
#include "server/resolve/explainer.h"
#include "server/route/route_advisor.h"
#include "server/serve/merger.h"

namespace hone::server {

// The daemon without its network: owns the parts, and wires them together. Thread-safe.
class Core {
 public:
  // Opens the store, probes the devices and joins the fleet. `registry`, `monitor` and `stopping`
  // must outlive the result. Setting `stopping` ends all work; do that before destroying it.
  // With `may_stand_in`, a store that another job or container is using is no obstacle.
  static StatusOr<std::unique_ptr<Core>> Start(const Config& config, const Registry& registry,
                                               const Monitor& monitor, const Log& log,
                                               const std::string& address, bool may_stand_in,
                                               const Event& stopping);

  ~Core();

  Definitions& definitions() { return definitions_; }
  const QueryChecker& checker() const { return checker_; }
  Resolver& resolver() { return resolver_; }
  AnswerCache& answer_cache() { return answer_cache_; }
  Chooser& chooser() { return chooser_; }
  const Explainer& explainer() const { return explainer_; }
  Jobs& jobs() { return jobs_; }
  Scheduler& scheduler() { return scheduler_; }
  RouteAdvisor& advisor() { return advisor_; }
  VerdictAdmin& admin() { return admin_; }
  ArtifactCache& artifact_cache() { return artifact_cache_; }
  Fleet& fleet() { return fleet_; }
  Profiles& profiles() { return profiles_; }
  CallObserver& observer() { return observer_; }
  Explorations& explorations() { return explorations_; }
  VerdictFeed& feed() { return feed_; }
  Residents& residents() { return residents_; }
  const LaneRunner& lane_runner() const { return lane_runner_; }
  Executor& executor() { return executor_; }
  Merger& merger() { return merger_; }
  ModuleCache& modules() { return modules_; }
  Counters& counters() { return counters_; }
  storage::Store& store() { return *store_; }
  const Devices& devices() const { return *devices_; }
  const Event& stopping() const { return stopping_; }
  const std::string& dashboard_token() const { return dashboard_token_; }

  v1::GetStatsResponse Stats(const User& viewer) const;
  v1::GetActivityResponse Activity(const User& viewer) const;

  // Takes in what the store's stand-ins have, for a call that is about the store as a whole.
  void GatherVerdicts();
  void GatherArtifacts();

  // Call these now and then, from one thread.
  void Tidy();  // Ends idle workers and jobs.
  bool HasFoundMoreGpus() { return watch_.HasFoundMore(devices_->TakeMiss()); }

 private:
  Core(const Config& config, const Registry& registry, Log log,
       std::unique_ptr<storage::Store> store, std::unique_ptr<WorkerPool> workers,
       std::unique_ptr<Devices> devices, const Probed& probed, const Event& stopping);

  Status KeepUpWithSiblings();
  void WatchSiblings(const std::stop_token& stop);

  // Each part refers only to those above it.
  const bool has_own_fleet_;  // Its settings name one.
  std::once_flag joined_;
  const Config config_;
  const Log log_;
  const Event& stopping_;
  const std::string dashboard_token_;  // New at each start.
  Counters counters_;
  std::unique_ptr<storage::Store> store_;
  std::unique_ptr<WorkerPool> workers_;
  std::unique_ptr<Devices> devices_;
  DeviceWatch watch_;
  ModuleCache modules_;
  const ComputeResources resources_;
  InheritedVerdicts inherited_;
  mutable ArtifactCache artifact_cache_;  // It counts its artifacts when first asked.
  VerdictAdmin admin_;
  Fleet fleet_;

  Definitions definitions_;
  const QueryChecker checker_;
  Catalog catalog_;
  const VerdictFinder finder_;
  Jobs jobs_;
  Scheduler scheduler_;
  CheckResults checks_;
  BorrowedVerdicts borrowed_;
  const AnswerBuilder builder_;
  const DaemonTune::Parts tune_parts_;
  const Resolver::Parts resolver_parts_;

  // A placement is timed by running lanes, and each lane is resolved on the CPU or on one GPU. So
  // lanes have a resolver of their own, which knows no placements.
  TuneDispatcher lane_dispatcher_;
  Resolver lane_resolver_;
  LanePlanner lane_planner_;
  Residents residents_;
  const LaneRunner lane_runner_;

  TuneDispatcher dispatcher_;
  Resolver resolver_;
  AnswerCache answer_cache_;
  Chooser chooser_;
  const Explainer explainer_;
  RouteAdvisor advisor_;
  Profiles profiles_;
  CallObserver observer_;
  Explorations explorations_;
  VerdictFeed feed_;
  Executor executor_;
  Merger merger_;
  std::jthread sibling_watch_;  // Apart from Tidy, since a home on a network can be slow.
};

}  // namespace hone::server
