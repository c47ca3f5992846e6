#pragma once

#include "client/cpp/connection.h"
#include "client/cpp/snapshot.h"
#include "tuning/measurer.h"

namespace hone {

// Measures a caller's candidates in its own process, on its own arguments, and leaves the arguments
// as they were. It fails with kInternal if a candidate has made the device unusable.
class LocalMeasurer final : public Measurer {
 public:
  // `reference` gives the expected outputs. If it is a candidate and fails, the first that runs
  // does. `entrants` and `rules` must outlive this.
  LocalMeasurer(Entrants& entrants, const Rules& rules, std::unique_ptr<Gauges> gauges,
                v1::Strategy reference);

  void Prepare(std::span<const v1::Strategy> strategies) override;
  StatusOr<std::vector<v1::Trial>> Measure(const Round& round) override {
    return Measure(round, {});
  }

  // Under a lease, where each run must be cleared first.
  StatusOr<std::vector<v1::Trial>> Measure(const Round& round, const Connection::Clear& clear);

  // The latest outcome of each strategy that has run.
  std::vector<v1::Trial> Trials() const;
  size_t tried() const { return verified_.size(); }

 private:
  struct Saved {
    Argument argument;
    Snapshot original;
    std::optional<Snapshot> expected;  // None if the reference leaves it as it was.
  };
  struct Verified {
    v1::Trial trial;
    std::vector<size_t> writes;  // Indices into saved_.
  };

  Status MeetReference(const Connection::Clear& clear);
  StatusOr<const Verified*> Verify(const v1::Strategy& strategy, const Connection::Clear& clear);
  Status RunOnce(const v1::Strategy& strategy, Verified& verified);
  Status Save(const std::vector<Argument>& arguments);
  Status Adopt(const Results& results, const std::vector<size_t>& writes);
  Status Judge(const Results& results, const std::vector<size_t>& writes);
  Status Time(std::vector<v1::Trial*> trials, const Round& round, const Connection::Clear& clear);
  Status Sample(v1::Trial& trial);
  Status Agree(const std::vector<v1::Trial*>& trials) const;
  StatusOr<std::vector<size_t>> Changed() const;
  Status Restore(const std::vector<size_t>& writes);

  Entrants& entrants_;
  const Rules& rules_;
  const std::unique_ptr<Gauges> gauges_;
  const v1::Strategy reference_;

  std::vector<v1::Strategy> to_prepare_;
  std::vector<Saved> saved_;
  std::optional<std::string> expected_form_;  // Once a reference has run.
  std::vector<Snapshot> expected_results_;
  std::map<std::string, Verified> verified_;  // By the strategy's text.
};

}  // namespace hone
