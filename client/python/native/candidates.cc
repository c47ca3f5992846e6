#include "client/python/native/candidates.h"

#include <nanobind/stl/map.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/vector.h>

#include <algorithm>
#include <cmath>

#include "client/python/native/errors.h"
#include "client/python/native/view.h"
#include "tuning/measure/trial.h"
#include "tuning/problem/text.h"

namespace hone::python {
namespace {

using internal::Argument;
using internal::BoundCandidates;
using internal::Entry;
using internal::Results;

Code CodeOfFailure(const std::string& kind) {
  if (kind == "memory") return Code::kResourceExhausted;
  if (kind == "wrong") return Code::kDataLoss;
  if (kind == "compile") return Code::kUnknown;
  return kind == "ineligible" ? Code::kUnimplemented : Raised("").code();
}

Argument::Role RoleNamed(const std::string& name) {
  if (name == "input") return Argument::Role::kInput;
  if (name == "either") return Argument::Role::kEither;
  if (name == "mirror") return Argument::Role::kMirror;
  if (name == "ambient") return Argument::Role::kAmbient;
  return name == "scratch" ? Argument::Role::kScratch : Argument::Role::kOutput;
}

std::vector<Argument::Axis> AxesOfView(const View& view) {
  std::vector<Argument::Axis> axes;
  for (size_t i = 0; i < view.shape.size(); ++i) {
    if (view.shape[i] > 1 && view.strides[i] != 0)
      axes.push_back({view.shape[i], std::abs(view.strides[i]) * view.itemsize});
  }
  std::ranges::sort(axes, {}, &Argument::Axis::step_bytes);
  int64_t spanned = view.itemsize;
  for (Argument::Axis& axis : axes) {
    axis.row_bytes = spanned;
    spanned += (axis.length - 1) * axis.step_bytes;
  }
  std::erase_if(axes, [](const Argument::Axis& axis) { return axis.step_bytes < axis.row_bytes; });
  return axes;
}

}  // namespace

PythonCandidates::~PythonCandidates() {
  const nb::gil_scoped_acquire locked;
  bound_.clear();
  last_.reset();
  candidates_.reset();
}

nb::dict ParametersOf(const v1::Strategy& strategy) {
  return nb::cast<nb::dict>(
      nb::cast(std::map(strategy.parameters().begin(), strategy.parameters().end())));
}

StatusOr<std::vector<Entry>> PythonCandidates::List() {
  using Fields = std::tuple<std::string, decltype(Entry::values), int, int>;
  std::vector<Entry> entries;
  HONE_RETURN_IF_ERROR(Guarded(Whose::kCallers, [&] {
    for (const auto& [name, values, group, priority] :
         nb::cast<std::vector<Fields>>(candidates_.attr("entries")()))
      entries.push_back({name, values, group, priority});
  }));
  return entries;
}

StatusOr<bool> PythonCandidates::Admits(const v1::Strategy& strategy) {
  bool admitted = false;
  HONE_RETURN_IF_ERROR(Guarded(Whose::kCallers, [&] {
    admitted = nb::cast<bool>(candidates_.attr("admits")(strategy.name(), ParametersOf(strategy)));
  }));
  return admitted;
}

Status PythonCandidates::Prepare(std::span<const v1::Strategy> strategies, size_t needed) {
  return Guarded(Whose::kCallers, [&] {
    nb::list listed;
    for (const v1::Strategy& strategy : strategies)
      listed.append(nb::make_tuple(strategy.name(), ParametersOf(strategy)));
    candidates_.attr("prepare")(listed, needed);
  });
}

StatusOr<std::vector<Argument>> PythonCandidates::Arguments(const v1::Strategy& strategy) {
  using Fields = std::tuple<std::string, View, std::string>;
  std::vector<Argument> arguments;
  HONE_RETURN_IF_ERROR(Guarded(Whose::kCallers, [&] {
    bound_[StrategyText(strategy)] =
        candidates_.attr("bind")(strategy.name(), ParametersOf(strategy));
    const nb::object listed =
        candidates_.attr("arguments")(strategy.name(), ParametersOf(strategy));
    for (const auto& [name, view, role] : nb::cast<std::vector<Fields>>(listed))
      arguments.push_back({.name = name,
                           .buffer = view.Span(),
                           .role = RoleNamed(role),
                           .element_bytes = static_cast<int>(view.itemsize),
                           .axes = AxesOfView(view)});
  }));
  return arguments;
}

// Each framework copies its own tensors.
StatusOr<std::unique_ptr<BoundCandidates>> PythonCandidates::Duplicate(const Copier&) {
  std::unique_ptr<PythonCandidates> duplicate;
  HONE_RETURN_IF_ERROR(Guarded(Whose::kCandidates, [&] {
    duplicate = std::make_unique<PythonCandidates>(candidates_.attr("duplicate")());
    duplicate->fatal_ = fatal_;
  }));
  return duplicate;
}

bool PythonCandidates::TakesAnyFloats(const v1::Strategy& strategy) {
  bool takes = false;
  Guarded(Whose::kCallers, [&] {
    takes = nb::cast<bool>(
        candidates_.attr("takes_any_floats")(strategy.name(), ParametersOf(strategy)));
  }).IgnoreError();  // Reraise reports it.
  return takes;
}

bool PythonCandidates::ChecksBounds() {
  bool checks = false;
  Guarded(Whose::kCallers, [&] {
    checks = nb::cast<bool>(candidates_.attr("checks_bounds")());
  }).IgnoreError();  // Reraise reports it.
  return checks;
}

void PythonCandidates::PoisonFreeMemory() {
  // It fails if memory is short, and has by then overwritten what was free.
  Guarded(Whose::kCandidates, [&] { candidates_.attr("poison_free_memory")(); }).IgnoreError();
}

Status PythonCandidates::Run(const v1::Strategy& strategy) {
  return Guarded(Whose::kCandidates, [&] { last_ = bound_.at(StrategyText(strategy))(); });
}

void PythonCandidates::Sample(const std::function<void()>& take) {
  const nb::gil_scoped_acquire locked;  // Waiting for it takes up to 5 ms.
  take();
}

StatusOr<Results> PythonCandidates::LastResults() {
  Results results;
  HONE_RETURN_IF_ERROR(Guarded(Whose::kCandidates, [&] {
    nb::object last = last_.is_valid() ? last_ : nb::none();
    if (const nb::object flag = candidates_.attr("flag_of")(last); !flag.is_none()) {
      results.flag = {nb::cast<int>(nb::int_(flag)), nb::isinstance<nb::bool_>(flag)};
      last = nb::none();
    }
    using Fields = std::pair<std::string, std::vector<std::pair<std::string, View>>>;
    const auto [form, views] = nb::cast<Fields>(candidates_.attr("results")(last));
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
void PythonCandidates::Reset() {
  const nb::gil_scoped_acquire locked;
  last_.reset();
  try {
    candidates_.attr("reset")();
  } catch (nb::python_error& error) {
    if (!*fatal_) fatal_->emplace(std::move(error));
  }
}

bool PythonCandidates::NeedsAnotherRun() {
  bool needs = false;
  Guarded(Whose::kCallers, [&] {
    needs = nb::cast<bool>(candidates_.attr("needs_another_run")());
  }).IgnoreError();  // Reraise reports it.
  return needs;
}

StatusOr<int> PythonCandidates::KeptResults(int allowed) {
  int kept = 0;
  HONE_RETURN_IF_ERROR(Guarded(
      Whose::kCallers, [&] { kept = nb::cast<int>(candidates_.attr("kept_results")(allowed)); }));
  return kept;
}

Status PythonCandidates::Agree(nb::handle agree, std::span<double> numbers) {
  return Guarded(Whose::kCallers, [&] {
    std::vector<double> agreed;
    if (!nb::try_cast(agree(std::vector(numbers.begin(), numbers.end())), agreed) ||
        agreed.size() != numbers.size())
      Raise(BadInput("agree must return a list of as many numbers as it is given"));
    std::ranges::copy(agreed, numbers.begin());
  });
}

StatusOr<double> PythonCandidates::TimeUs(const v1::Strategy& strategy) {
  double time_us = 0;
  HONE_RETURN_IF_ERROR(Guarded(Whose::kCandidates, [&] {
    time_us =
        nb::cast<double>(candidates_.attr("time_us")(strategy.name(), ParametersOf(strategy)));
  }));
  if (!std::isfinite(time_us)) return Ineligible("its library could not run it");
  return time_us;
}

void PythonCandidates::Reraise() {
  if (*fatal_) throw nb::python_error(*std::move(*fatal_));
}

// No exception leaves this: it would pass by the code that restores arguments and ends the lease.
Status PythonCandidates::Guarded(Whose errors, const std::function<void()>& call) {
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
          nb::cast<std::pair<std::string, std::string>>(candidates_.attr("failed")(error.value()));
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
