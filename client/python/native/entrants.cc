#include "client/python/native/entrants.h"

#include <nanobind/stl/map.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/vector.h>

#include <cmath>

#include "client/python/native/errors.h"
#include "client/python/native/view.h"
#include "tuning/measure/trial.h"
#include "tuning/problem/text.h"

namespace hone::python {
namespace {

Code CodeOfFailure(const std::string& kind) {
  if (kind == "memory") return Code::kResourceExhausted;
  if (kind == "compile") return Code::kUnknown;
  return kind == "ineligible" ? Code::kUnimplemented : Raised("").code();
}

Argument::Role RoleNamed(const std::string& name) {
  if (name == "input") return Argument::Role::kInput;
  if (name == "either") return Argument::Role::kEither;
  if (name == "ambient") return Argument::Role::kAmbient;
  return name == "scratch" ? Argument::Role::kScratch : Argument::Role::kOutput;
}

}  // namespace

PythonEntrants::~PythonEntrants() {
  const nb::gil_scoped_acquire locked;
  bound_.clear();
  last_.reset();
  entrants_.reset();
}

nb::dict ParametersOf(const v1::Strategy& strategy) {
  return nb::cast<nb::dict>(
      nb::cast(std::map(strategy.parameters().begin(), strategy.parameters().end())));
}

StatusOr<std::vector<Entry>> PythonEntrants::List() {
  using Fields = std::tuple<std::string, decltype(Entry::values), int, int>;
  std::vector<Entry> entries;
  HONE_RETURN_IF_ERROR(Guarded(Whose::kCallers, [&] {
    for (const auto& [name, values, group, priority] :
         nb::cast<std::vector<Fields>>(entrants_.attr("entries")()))
      entries.push_back({name, values, group, priority});
  }));
  return entries;
}

StatusOr<bool> PythonEntrants::Admits(const v1::Strategy& strategy) {
  bool admitted = false;
  HONE_RETURN_IF_ERROR(Guarded(Whose::kCallers, [&] {
    admitted = nb::cast<bool>(entrants_.attr("admits")(strategy.name(), ParametersOf(strategy)));
  }));
  return admitted;
}

Status PythonEntrants::Prepare(std::span<const v1::Strategy> strategies, size_t needed) {
  return Guarded(Whose::kCallers, [&] {
    nb::list listed;
    for (const v1::Strategy& strategy : strategies)
      listed.append(nb::make_tuple(strategy.name(), ParametersOf(strategy)));
    entrants_.attr("prepare")(listed, needed);
  });
}

StatusOr<std::vector<Argument>> PythonEntrants::Arguments(const v1::Strategy& strategy) {
  using Fields = std::tuple<std::string, View, std::string>;
  std::vector<Argument> arguments;
  HONE_RETURN_IF_ERROR(Guarded(Whose::kCallers, [&] {
    bound_[StrategyText(strategy)] =
        entrants_.attr("bind")(strategy.name(), ParametersOf(strategy));
    const nb::object listed = entrants_.attr("arguments")(strategy.name(), ParametersOf(strategy));
    for (const auto& [name, view, role] : nb::cast<std::vector<Fields>>(listed))
      arguments.push_back({name, view.Span(), RoleNamed(role), static_cast<int>(view.itemsize)});
  }));
  return arguments;
}

// Each framework copies its own tensors.
StatusOr<std::unique_ptr<Entrants>> PythonEntrants::Duplicate(const Copier&) {
  std::unique_ptr<PythonEntrants> duplicate;
  HONE_RETURN_IF_ERROR(Guarded(Whose::kCandidates, [&] {
    duplicate = std::make_unique<PythonEntrants>(entrants_.attr("duplicate")());
    duplicate->fatal_ = fatal_;
  }));
  return duplicate;
}

void PythonEntrants::PoisonFreeMemory() {
  // It fails if memory is short, and has by then overwritten what was free.
  Guarded(Whose::kCandidates, [&] { entrants_.attr("poison_free_memory")(); }).IgnoreError();
}

Status PythonEntrants::Run(const v1::Strategy& strategy) {
  return Guarded(Whose::kCandidates, [&] { last_ = bound_.at(StrategyText(strategy))(); });
}

void PythonEntrants::Sample(const std::function<void()>& take) {
  const nb::gil_scoped_acquire locked;  // Waiting for it takes up to 5 ms.
  take();
}

StatusOr<Results> PythonEntrants::LastResults() {
  Results results;
  HONE_RETURN_IF_ERROR(Guarded(Whose::kCandidates, [&] {
    const nb::object last = last_.is_valid() ? last_ : nb::none();
    using Fields = std::pair<std::string, std::vector<std::pair<std::string, View>>>;
    const auto [form, views] = nb::cast<Fields>(entrants_.attr("results")(last));
    results.returned = !last.is_none();
    results.form = form;
    for (const auto& [name, view] : views) {
      results.names.push_back(name);
      results.buffers.push_back(view.Span());
    }
  }));
  return results;
}

// It also runs after Ctrl-C, so that the caller's arguments are as they were.
void PythonEntrants::Reset() {
  const nb::gil_scoped_acquire locked;
  last_.reset();
  try {
    entrants_.attr("reset")();
  } catch (nb::python_error& error) {
    if (!*fatal_) fatal_->emplace(std::move(error));
  }
}

StatusOr<int> PythonEntrants::KeptResults(int allowed) {
  int kept = 0;
  HONE_RETURN_IF_ERROR(Guarded(
      Whose::kCallers, [&] { kept = nb::cast<int>(entrants_.attr("kept_results")(allowed)); }));
  return kept;
}

Status PythonEntrants::Agree(nb::handle agree, std::span<double> numbers) {
  return Guarded(Whose::kCallers, [&] {
    std::vector<double> agreed;
    if (!nb::try_cast(agree(std::vector(numbers.begin(), numbers.end())), agreed) ||
        agreed.size() != numbers.size())
      Raise(BadInput("agree must return a list of as many numbers as it is given"));
    std::ranges::copy(agreed, numbers.begin());
  });
}

StatusOr<double> PythonEntrants::TimeUs(const v1::Strategy& strategy) {
  double time_us = 0;
  HONE_RETURN_IF_ERROR(Guarded(Whose::kCandidates, [&] {
    time_us = nb::cast<double>(entrants_.attr("time_us")(strategy.name(), ParametersOf(strategy)));
  }));
  if (!std::isfinite(time_us)) return Ineligible("its library could not run it");
  return time_us;
}

void PythonEntrants::Reraise() {
  if (*fatal_) throw nb::python_error(*std::move(*fatal_));
}

// No exception leaves this: it would pass by the code that restores arguments and ends the lease.
Status PythonEntrants::Guarded(Whose errors, const std::function<void()>& call) {
  const nb::gil_scoped_acquire locked;
  if (*fatal_) return absl::CancelledError("interrupted");
  try {
    try {
      call();
      return OkStatus();
    } catch (const nb::python_error& error) {
      if (error.matches(nb::module_::import_("hone.errors").attr("UntunableError")))
        return absl::FailedPreconditionError(nb::str(error.value()).c_str());
      if (errors == Whose::kCallers || !error.matches(PyExc_Exception)) throw;
      const auto [kind, cause] =
          nb::cast<std::pair<std::string, std::string>>(entrants_.attr("failed")(error.value()));
      return {CodeOfFailure(kind), cause};
    }
  } catch (nb::python_error& error) {
    fatal_->emplace(std::move(error));
    return absl::CancelledError("interrupted");
  } catch (const std::exception&) {
    return BadInput("priorities must be integers of 32 bits, and parameters of 64");
  }
}

}  // namespace hone::python
