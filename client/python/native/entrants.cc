#include "client/python/native/entrants.h"

#include <nanobind/stl/map.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/vector.h>

#include "client/python/native/errors.h"
#include "client/python/native/view.h"
#include "tuning/text.h"
#include "tuning/trial.h"

namespace hone::python {
namespace {

Code CodeOfFailure(const std::string& kind) {
  if (kind == "memory") return Code::kResourceExhausted;
  if (kind == "compile") return Code::kUnknown;
  return kind == "ineligible" ? Code::kUnimplemented : Raised("").code();
}

}  // namespace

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

StatusOr<std::vector<Argument>> PythonEntrants::Writable(const v1::Strategy& strategy) {
  using Fields = std::tuple<std::string, View, bool>;
  std::vector<Argument> writable;
  HONE_RETURN_IF_ERROR(Guarded(Whose::kCallers, [&] {
    bound_[StrategyText(strategy)] =
        entrants_.attr("bind")(strategy.name(), ParametersOf(strategy));
    const nb::object listed = entrants_.attr("writable")(strategy.name(), ParametersOf(strategy));
    for (const auto& [name, view, scratch] : nb::cast<std::vector<Fields>>(listed))
      writable.push_back({name, view.Span(), scratch});
  }));
  return writable;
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
    const auto [form, views] =
        nb::cast<std::pair<std::string, std::vector<View>>>(entrants_.attr("results")(last_));
    results.form = form;
    for (const View& view : views) results.buffers.push_back(view.Span());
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
    if (!fatal_) fatal_.emplace(std::move(error));
  }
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

void PythonEntrants::Reraise() {
  if (fatal_) throw nb::python_error(*std::move(fatal_));
}

// No exception leaves this: it would pass by the code that restores arguments and ends the lease.
Status PythonEntrants::Guarded(Whose errors, const std::function<void()>& call) {
  const nb::gil_scoped_acquire locked;
  if (fatal_) return absl::CancelledError("interrupted");
  try {
    try {
      call();
      return OkStatus();
    } catch (const nb::python_error& error) {
      if (errors == Whose::kCallers || !error.matches(PyExc_Exception)) throw;
      const auto [kind, cause] =
          nb::cast<std::pair<std::string, std::string>>(entrants_.attr("failed")(error.value()));
      return {CodeOfFailure(kind), cause};
    }
  } catch (nb::python_error& error) {
    fatal_.emplace(std::move(error));
    return absl::CancelledError("interrupted");
  } catch (const std::exception&) {
    return BadInput("priorities must be integers of 32 bits, and parameters of 64");
  }
}

}  // namespace hone::python
