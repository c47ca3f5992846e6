#include "client/python/native/router.h"

#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include "client/python/native/errors.h"
#include "client/python/native/operator_call.h"
#include "tuning/problem/tensor.h"
#include "tuning/problem/text.h"

namespace hone::python {
namespace {

// An operator of PyTorch's cannot raise a signal handler's exception, so the interpreter does that
// once the operator has returned.
bool DeferSignals() {
  const nb::gil_scoped_acquire locked;
  if (PyErr_CheckSignals() == 0) return false;
  const auto raise = [](void* error) {
    std::unique_ptr<nb::python_error>(static_cast<nb::python_error*>(error))->restore();
    return -1;
  };
  Py_AddPendingCall(raise, new nb::python_error());
  return true;
}

nb::bytes LayoutOf(PythonRouter& self, const nb::tuple& tensors) {
  absl::InlinedVector<int64_t, 64> words;
  for (const nb::handle tensor : tensors) {
    if (tensor.is_none()) {
      words.push_back(-1);
      continue;
    }
    const View view = self.classes.Of(tensor)->ViewOf(tensor);
    words.insert(words.end(), {std::ssize(view.shape), TypeNamed(view.dtype),
                               AlignmentOf(view.address), view.gpu});
    words.insert(words.end(), view.shape.begin(), view.shape.end());
    words.insert(words.end(), view.strides.begin(), view.strides.end());
  }
  return nb::bytes(words.data(), words.size() * sizeof(int64_t));
}

nb::object RunOperator(PythonRouter& self, const Operation& operation, const nb::tuple& inputs,
                       nb::handle rival, nb::handle new_output) {
  OperatorCall call(operation, self.classes, inputs, rival, new_output);
  {
    const nb::gil_scoped_release unlocked;
    self.router.Run(call);
  }
  return call.output();
}

nb::dict FieldsOfProblem(const v1::Problem& problem) {
  nb::list shapes;
  nb::list strides;
  for (const v1::Tensor* tensor : TensorsOf(problem)) {
    shapes.append(nb::tuple(nb::cast(std::vector(tensor->shape().begin(), tensor->shape().end()))));
    strides.append(
        nb::tuple(nb::cast(std::vector(tensor->strides().begin(), tensor->strides().end()))));
  }
  nb::dict fields;
  fields["text"] = ProblemText(problem);
  fields["shapes"] = shapes;
  fields["strides"] = strides;
  return fields;
}

nb::list RowsOf(PythonRouter& self) {
  nb::list rows;
  for (const routing::Row& row : Blocking([&] { return self.router.Rows(); })) {
    nb::list problems;
    for (const v1::Problem& problem : row.problems) problems.append(FieldsOfProblem(problem));
    nb::dict fields;
    fields["name"] = row.name;
    fields["problems"] = problems;
    fields["calls"] = row.calls;
    fields["runs_hone"] = row.runs_hone;
    fields["queued"] = row.queued;
    fields["detail"] = row.detail;
    fields["rival_us"] = row.rival_us;
    fields["hone_us"] = row.hone_us;
    fields["gained_us"] = row.gained_us;
    rows.append(fields);
  }
  return rows;
}

}  // namespace

PythonRouter::PythonRouter(Connection connection, std::string library, nb::callable record,
                           bool routes_host)
    : router(*new routing::Router(std::move(connection),
                                  {.library = std::move(library),
                                   .record =
                                       [record = record.release()](const std::string& problem) {
                                         const nb::gil_scoped_acquire locked;
                                         record(problem);
                                       },
                                   .interrupted = DeferSignals,
                                   .routes_host = routes_host})) {}

void DefineRouter(nb::module_& module) {
  nb::class_<Operation>(module, "Operation")
      .def(nb::init<std::string, std::string, const std::string&, int, bool>());

  nb::class_<PythonRouter>(module, "Router")
      .def_prop_ro("address",
                   [](PythonRouter& self) {
                     return std::bit_cast<uintptr_t>(static_cast<routing::Routing*>(&self.router));
                   })
      .def("layout", LayoutOf)
      .def("run", RunOperator)
      .def("unrouted",
           [](PythonRouter&, nb::handle call) {
             const routing::Unrouted unrouted;
             return call();
           })
      .def("set_modes", [](PythonRouter& self, bool wait, bool always,
                           bool record) { self.router.SetModes({wait, always, record}); })
      .def("wake", [](PythonRouter& self) { self.router.Wake(); })
      .def("rows", RowsOf)
      .def("close", [](PythonRouter& self) { self.router.Close(); });
}

}  // namespace hone::python
