#include "client/python/native/once.h"

#include <nanobind/stl/string.h>

#include <algorithm>

#include "client/python/native/errors.h"

namespace hone::python {
namespace {

Shapes ShapesOf(const std::string& operation, nb::handle given) {
  Shapes shapes;
  try {
    for (const nb::handle item : given) {
      const nb::object shape = nb::getattr(item, "shape", item);
      std::vector<int64_t>& sizes = shapes.emplace_back();
      if (!nb::isinstance<nb::iterable>(shape)) {
        sizes.push_back(nb::cast<int64_t>(nb::int_(shape)));
        continue;
      }
      for (const nb::handle size : shape) sizes.push_back(nb::cast<int64_t>(nb::int_(size)));
    }
    return shapes;
  } catch (const nb::python_error& error) {
    if (!error.matches(PyExc_TypeError) && !error.matches(PyExc_ValueError)) throw;
  } catch (const nb::cast_error&) {
    Raise(BadInput("{}: a size does not fit in 64 bits", operation));
  }
  Raise(BadInput("{}: shapes is a list of sizes, shapes or tensors", operation));
}

std::string NameOfStrategy(nb::handle strategy) {
  const bool is_function = nb::isinstance<nb::callable>(strategy);
  return nb::cast<std::string>(
      nb::str(is_function ? nb::getattr(strategy, "__name__", strategy) : strategy));
}

}  // namespace

nb::object ExecuteOnce(Client& client, const std::string& operation, nb::handle shapes,
                       const nb::callable& work, nb::handle strategies) {
  const nb::tuple given = strategies.is_none() ? nb::tuple() : nb::tuple(strategies);
  if (!strategies.is_none() && given.empty())
    Raise(BadInput("{}: the list of strategies is empty", operation));
  std::vector<std::string> names;
  names.reserve(given.size());
  for (const nb::handle strategy : given) names.push_back(NameOfStrategy(strategy));
  const Shapes sizes = ShapesOf(operation, shapes);

  nb::object result;
  const Work locked_work = [&](const std::string& name) {
    const nb::gil_scoped_acquire locked;
    result =
        names.empty() ? work(name) : work(given[std::ranges::find(names, name) - names.begin()]);
    return OkStatus();
  };
  const Status status =
      Blocking([&] { return client.ExecuteWithTuning(operation, sizes, locked_work, names); });
  if (!status.ok()) Raise(status);
  return result;
}

}  // namespace hone::python
