#pragma once

#include "server/fleet/fleet.h"
#include "server/lease/lease.h"
#include "server/log/log.h"
#include "server/schedule/scheduler.h"
#include "server/stats/counters.h"
#include "server/verdicts/catalog.h"
#include "server/worker/device_measurer.h"
#include "tuning/family/proxy.h"
#include "tuning/search/tuner.h"

namespace hone::server {

// One tune in the daemon, from the stored trials to a stored verdict. The scheduler may run it in
// several slices, between which it holds nothing on the device. Used by one thread at a time.
class DaemonTune {
 public:
  // All that it refers to must outlive it.
  struct Parts {
    storage::Store& store;
    Catalog& catalog;
    Fleet& fleet;
    ComputeResources resources;
    Counters& counters;
    const Log& log;
  };

  struct Order {
    ProblemInstance instance;
    TuneOptions options;  // The catalog's hints and the stored winner are added here.
    std::string requested_by;
    User user = {};
    bool force = false;
    // Asked as it begins: another tune may have ended meanwhile.
    std::function<bool()> needless = {};
    std::shared_ptr<Lease> lease = {};  // Its holder measures. With none, a worker does.
    v1::Problem asked = {};             // As the request wrote it.
    bool any_card = false;              // The request named none.
    // If there are any, only these race, the default first; and a winner that holds is not saved
    // again.
    std::vector<v1::Strategy> finalists = {};
    std::function<StatusOr<std::unique_ptr<DeviceMeasurer>>()> new_measurer = {};  // On a machine.
  };

  DaemonTune(Order order, const Parts& parts) : order_(std::move(order)), parts_(parts) {}
  DaemonTune(const DaemonTune&) = delete;
  DaemonTune& operator=(const DaemonTune&) = delete;

  // A Scheduler::Work.
  Status Run(const std::string& device, Flight& flight, const Scheduler::Checkpoint& checkpoint);

 private:
  Status Measure(const std::string& device, Flight& flight,
                 const Scheduler::Checkpoint& checkpoint);
  StatusOr<std::unique_ptr<DeviceMeasurer>> NewMeasurer(const std::string& device) const;
  void LearnCeilings(const std::string& device, Measurer& measurer);
  void Settle();
  void Begin(Clock::time_point start);
  void CompileAhead(const Space& space) const;
  v1::Finished Finish(const v1::Verdict& verdict) const;
  void Save(v1::Verdict verdict, const std::string& device) const;

  Order order_;
  Parts parts_;
  Fleet::Claim claim_;
  v1::Verdict earlier_;  // The head of the one that was stored when it began.
  std::optional<Proxy> proxy_;
  std::unique_ptr<Tuner> tuner_;
};

// Makes it the instance's latest verdict, and returns it; or null if a pin holds the key. It is on
// its way to the disk.
storage::VerdictPtr SaveVerdict(const DaemonTune::Parts& parts, const ProblemInstance& instance,
                                v1::Verdict verdict, const v1::Finished& finished);

}  // namespace hone::server
