#pragma once

#include <nanobind/nanobind.h>

#include "client/cpp/entrants.h"

namespace hone::python {

// The parameters of a strategy, as a dict.
nanobind::dict ParametersOf(const v1::Strategy& strategy);

// Forwards to a hone._entrants.Entrants. It is made and destroyed with the interpreter's lock held,
// and takes the lock itself for everything else.
class PythonEntrants final : public Entrants {
 public:
  explicit PythonEntrants(nanobind::object entrants) : entrants_(std::move(entrants)) {}

  StatusOr<std::vector<Entry>> List() override;
  StatusOr<bool> Admits(const v1::Strategy& strategy) override;
  Status Prepare(std::span<const v1::Strategy> strategies, size_t needed) override;
  StatusOr<std::vector<Argument>> Writable(const v1::Strategy& strategy) override;
  Status Run(const v1::Strategy& strategy) override;
  void Sample(const std::function<void()>& take) override;
  StatusOr<Results> LastResults() override;
  void Reset() override;

  Status Agree(nanobind::handle agree, std::span<double> numbers);

  // Raises what has ended the tune, if anything in Python has.
  void Reraise();

 private:
  enum class Whose { kCandidates, kCallers };

  Status Guarded(Whose errors, const std::function<void()>& call);

  nanobind::object entrants_;
  std::map<std::string, nanobind::object> bound_;  // By the strategy's text.
  nanobind::object last_;
  std::optional<nanobind::python_error> fatal_;
};

}  // namespace hone::python
