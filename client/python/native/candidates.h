#pragma once

#include <nanobind/nanobind.h>

#include "client/cpp/autotune/candidates.h"

namespace hone::python {

// The parameters of a strategy, as a dict.
nanobind::dict ParametersOf(const v1::Strategy& strategy);

// Forwards to a hone._candidates.BoundCandidates. It is made with the interpreter's lock held, and
// takes the lock itself for everything else.
class PythonCandidates final : public internal::BoundCandidates {
 public:
  explicit PythonCandidates(nanobind::object candidates) : candidates_(std::move(candidates)) {}
  ~PythonCandidates() override;
  PythonCandidates(const PythonCandidates&) = delete;
  PythonCandidates& operator=(const PythonCandidates&) = delete;

  StatusOr<std::vector<internal::Entry>> List() override;
  StatusOr<bool> Admits(const v1::Strategy& strategy) override;
  Status Prepare(std::span<const v1::Strategy> strategies, size_t needed) override;
  StatusOr<std::vector<internal::Argument>> Arguments(const v1::Strategy& strategy) override;
  StatusOr<std::unique_ptr<internal::BoundCandidates>> Duplicate(const Copier& copy) override;
  bool TakesAnyFloats(const v1::Strategy& strategy) override;
  bool ChecksBounds() override;
  void PoisonFreeMemory() override;
  Status Run(const v1::Strategy& strategy) override;
  void Sample(const std::function<void()>& take) override;
  StatusOr<internal::Results> LastResults() override;
  void Reset() override;
  bool NeedsAnotherRun() override;
  StatusOr<int> KeptResults(int allowed) override;

  Status Agree(nanobind::handle agree, std::span<double> numbers);
  StatusOr<double> TimeUs(const v1::Strategy& strategy);

  // Raises what has ended the tune, if anything in Python has.
  void Reraise();

 private:
  enum class Whose { kCandidates, kCallers };

  Status Guarded(Whose errors, const std::function<void()>& call);

  nanobind::object candidates_;
  std::map<std::string, nanobind::object> bound_;  // By the strategy's text.
  nanobind::object last_;
  // Shared with its duplicates.
  std::shared_ptr<std::optional<nanobind::python_error>> fatal_ =
      std::make_shared<std::optional<nanobind::python_error>>();
};

}  // namespace hone::python
