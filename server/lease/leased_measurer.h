#pragma once

#include <map>

#include "server/lease/lease.h"
#include "server/worker/device_measurer.h"
#include "storage/store.h"

namespace hone::server {

// Has a lease's holder measure. If the lease ends first, Measure fails with kAborted.
//
// A holder says what it runs before each run. A candidate that keeps ending its process is refused
// from then on, for any key; one that keeps outlasting the deadline, for that key.
class LeasedMeasurer final : public DeviceMeasurer {
 public:
  // All that these refer to must outlive it.
  LeasedMeasurer(const ProblemInstance& instance, std::string device,
                 const ComputeResources& resources, storage::Store& store, Lease& lease);

  // Drops all that is held against the key's candidates.
  static void Pardon(storage::Store& store, const v1::Key& key);

  void Prepare(std::span<const v1::Strategy> strategies) override;
  StatusOr<std::vector<v1::Trial>> Measure(const Round& round) override;

 private:
  // What has been held against strategies, kept as trials under a key that has no verdict.
  class Strikes {
   public:
    Strikes(storage::Store& store, std::string key, int limit);

    // `after` is how long the strategy had been running.
    void Add(const v1::Strategy& strategy, Seconds after, const Status& fault);
    void Clear(const v1::Strategy& strategy);
    const v1::Trial* Find(const v1::Strategy& strategy) const;  // Null if there is none.

   private:
    void Put(const v1::Trial& trial);

    storage::Store& store_;
    std::string key_;
    int limit_;  // So many in a row are a failure.
    std::map<std::string, v1::Trial> trials_;
  };

  v1::ChooseResponse AssignmentOf(const Round& round);
  void Acquit(const v1::Strategy& strategy);
  v1::ChooseResponse ClearanceFor(const v1::Strategy& strategy) const;
  StatusOr<v1::ChooseRequest> Exchange(const v1::ChooseResponse& message,
                                       const v1::Strategy& running, Seconds patience);
  StatusOr<std::vector<v1::Trial>> Accept(const v1::Report& report, const Round& round);

  const ProblemInstance& instance_;
  Lease& lease_;
  Strikes crashes_;
  Strikes vanishings_;
  Strikes timeouts_;
  std::vector<v1::Strategy> to_prepare_;
};

}  // namespace hone::server
