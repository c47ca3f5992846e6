#pragma once

#include "client/cpp/autotune/verifier.h"
#include "client/cpp/connection/connection.h"
#include "tuning/measure/measurer.h"

namespace hone::internal {

// Measures a caller's candidates in its own process, and leaves the arguments
// as they were. It fails as the verifier does.
class LocalMeasurer final : public Measurer {
 public:
  // All that these refer to must outlive it.
  LocalMeasurer(BoundCandidates& candidates, kernels::Gauges& gauges, const Rules& rules,
                Verifier& verifier)
      : candidates_(candidates), gauges_(gauges), rules_(rules), verifier_(verifier) {}

  void Prepare(std::span<const v1::Strategy> strategies) override;
  StatusOr<std::vector<v1::Trial>> Measure(const Round& round) override {
    return Measure(round, {});
  }

  // Under a lease, where each run must be cleared first. The reference's need not be: without Hone
  // it would run too, so nothing is ever held against it.
  StatusOr<std::vector<v1::Trial>> Measure(const Round& round, const Connection::Clear& clear);

  // The latest outcome of each strategy that it has been asked for.
  std::vector<v1::Trial> Trials() const;
  size_t tried() const { return latest_.size(); }

 private:
  StatusOr<std::vector<v1::Trial>> CheckAndTime(const Round& round, const Connection::Clear& clear);
  StatusOr<std::vector<v1::Trial>> AskTimer(const Round& round, const Connection::Clear& clear);
  StatusOr<v1::Trial> Verify(const v1::Strategy& strategy, const Connection::Clear& clear);
  Status Time(std::vector<v1::Trial*> trials, const Round& round, const Connection::Clear& clear);
  Status Sample(v1::Trial& trial);
  Status Agree(const std::vector<v1::Trial*>& trials) const;

  BoundCandidates& candidates_;
  kernels::Gauges& gauges_;
  const Rules& rules_;
  Verifier& verifier_;

  std::vector<v1::Strategy> to_prepare_;
  std::map<std::string, v1::Trial> latest_;        // By the strategy's text.
  std::map<std::string, StatusOr<double>> timed_;  // The timer's answers, likewise.
};

}  // namespace hone::internal
