// hone._native, which _native.pyi describes. Messages cross as dicts.
#include <nanobind/stl/map.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/shared_ptr.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/vector.h>

#include <ranges>

#include "client/cpp/autotune/autotuner.h"
#include "client/cpp/client.h"
#include "client/cpp/connection/device.h"
#include "client/cpp/tunable/key.h"
#include "client/formats/definition.h"
#include "client/formats/workload.h"
#include "client/python/native/arrays.h"
#include "client/python/native/artifacts.h"
#include "client/python/native/candidates.h"
#include "client/python/native/errors.h"
#include "client/python/native/launch.h"
#include "client/python/native/message.h"
#include "client/python/native/once.h"
#include "client/python/native/router.h"
#include "client/python/native/watch.h"
#include "tuning/measure/trial.h"
#include "tuning/problem/names.h"
#include "tuning/problem/text.h"

namespace hone::python {
namespace {

template <typename Enum>
Enum EnumNamed(const char* what, std::string_view name) {
  const StatusOr<Enum> value = name.empty() ? Enum() : ParseName<Enum>(name);
  if (!value.ok()) Raise(Within(what, value.status()));
  return *value;
}

v1::TimingMode ModeOf(bool warm) { return warm ? v1::TIMING_MODE_WARM : v1::TIMING_MODE_COLD; }

template <typename T>
T Field(nb::handle object, const char* name) {
  T value{};
  if (!nb::try_cast(object.attr(name), value)) Raise(BadInput("{} has the wrong type", name));
  return value;
}

// From a hone._candidates.Rules, but for `agree`.
Rules RulesOf(nb::handle given) {
  Rules rules{.tolerance = Tolerance{Field<std::optional<double>>(given, "rtol"),
                                     Field<std::optional<double>>(given, "atol")},
              .wait = Field<bool>(given, "wait"),
              .level = EnumNamed<v1::Level>(
                  "level", Field<std::optional<std::string>>(given, "level").value_or("")),
              .timing_mode = ModeOf(Field<bool>(given, "warm")),
              .same_sizes = Field<bool>(given, "same_sizes"),
              .flat = Field<bool>(given, "flat")};
  if (!Field<bool>(given, "check")) rules.tolerance.reset();
  return rules;
}

v1::Tensor TensorOfView(const View& view) {
  return ValueOrRaise(Canonical(ValueOrRaise(CallOf("", {&view, 1}, 1, {}).ToProblem()).inputs(0)));
}

std::string_view BytesOfView(const View& view) {
  return {static_cast<const char*>(view.Span().data), static_cast<size_t>(view.Span().bytes)};
}

// Python's handle of a plan.
struct Loaded {
  PlanPtr plan;
};

class Session {
 public:
  explicit Session(const std::vector<std::string>& settings)
      : Session(ValueOrRaise(LoadConfig({.file = {}, .settings = settings, .directory = {}}))) {}

  // Returns the definition without its files and data.
  nb::dict Define(const std::string& path, const std::map<std::string, View>& samples) {
    v1::Definition definition = ValueOrRaise(ReadDefinition(path));
    for (const auto& [name, view] : samples) {
      Array array{TensorOfView(view), std::string(BytesOfView(view))};
      if (const Status set = SetSample(definition, name, std::move(array)); !set.ok())
        Raise(Within(name, set));
    }
    if (const Status defined = Blocking([&] { return client_->Define(definition); }); !defined.ok())
      Raise(defined);
    v1::Definition outline;
    outline.set_operation(definition.operation());
    for (v1::Operand& operand : *definition.mutable_operands()) {
      operand.clear_sample();
      operand.clear_expected();
      if (!Expression::Parse(operand.value()).ok())
        operand.clear_value();  // A launch cannot set it.
      *outline.add_operands() = operand;
    }
    return DictOf(outline);
  }

  nb::dict Tune(const std::string& problem, const std::string& device, std::string_view level,
                bool warm, double budget_seconds, int evaluations, bool force) const {
    v1::TuneRequest request;
    *request.mutable_query() = QueryOf(ValueOrRaise(ParseProblem(problem)), device, level, warm);
    request.set_budget_seconds(budget_seconds);
    request.set_budget_evaluations(evaluations);
    request.set_force(force);
    return FieldsOf(ValueOrRaise(Blocking([&] { return daemon().Tune(request); })));
  }

  nb::dict Lookup(const std::string& problem, const std::string& device, std::string_view level,
                  bool warm, std::string_view on_miss) const {
    v1::ResolveRequest request;
    *request.mutable_query() = QueryOf(ValueOrRaise(ParseProblem(problem)), device, level, warm);
    request.set_on_miss(EnumNamed<v1::OnMiss>("on_miss", on_miss));
    return FieldsOf(ValueOrRaise(Blocking([&] { return daemon().Resolve(request); })));
  }

  // `inputs` are those that are not resident.
  nb::list Execute(std::string_view operation, const std::vector<View>& inputs,
                   const std::vector<std::pair<std::string, std::vector<int64_t>>>& wanted,
                   const ResidentNames& residents, const Attributes& attributes,
                   const std::string& device, std::string_view on_miss) const {
    Call call = CallOf(operation, inputs, inputs.size(), attributes);
    for (const auto& [dtype, shape] : wanted) call.Output(TypeNamed(dtype), shape);
    v1::Problem problem = ValueOrRaise(call.ToProblem());
    std::vector<std::string_view> bytes(inputs.size());
    std::ranges::transform(inputs, bytes.begin(), BytesOfView);
    for (const int slot : std::views::keys(residents)) {
      bytes.insert(bytes.begin() + slot, "");
      problem.add_inputs();
      for (int i = problem.inputs_size() - 1; i > slot; --i)
        problem.mutable_inputs()->SwapElements(i, i - 1);
    }
    v1::ResolveRequest request;
    *request.mutable_query() = QueryOf(std::move(problem), device, "", false);
    request.set_on_miss(EnumNamed<v1::OnMiss>("on_miss", on_miss));
    const Executed executed = ValueOrRaise(Blocking(
        [&] { return daemon().Execute(request, bytes, residents, client_->profiling(), false); }));
    nb::list outputs;
    for (int i = 0; i < executed.answer.problem().outputs_size(); ++i) {
      const v1::Tensor& tensor = executed.answer.problem().outputs(i);
      outputs.append(nb::make_tuple(
          NumpyName(tensor.dtype()), std::vector(tensor.shape().begin(), tensor.shape().end()),
          nb::bytes(executed.outputs.at(i).data(), executed.outputs.at(i).size())));
    }
    return outputs;
  }

  void Keep(const std::string& name, const View& view, bool shared) const {
    const v1::Tensor tensor = TensorOfView(view);
    if (const Status kept =
            Blocking([&] { return daemon().Keep(name, tensor, BytesOfView(view), shared); });
        !kept.ok())
      Raise(kept);
  }

  void Drop(const std::string& name) const {
    if (const Status dropped = Blocking([&] { return daemon().Drop(name); }); !dropped.ok())
      Raise(dropped);
  }

  nb::dict Residents() const {
    return DictOf(ValueOrRaise(Blocking([&] { return daemon().ListResidents(); })));
  }

  nb::dict Stats() const {
    return DictOf(ValueOrRaise(Blocking([&] { return daemon().GetStats(); })));
  }

  nb::list Profiles(const std::string& operation, bool history) {
    v1::ListProfilesRequest request;
    request.set_operation(operation);
    request.set_history(history);
    nb::list profiles;
    for (const v1::Profile& profile :
         ValueOrRaise(Blocking([&] { return client_->Profiles(request); }))) {
      const nb::dict fields = DictOf(profile);
      fields["strategy"] = StrategyText(profile.strategy());
      profiles.append(fields);
    }
    return profiles;
  }

  void SetProfiling(bool on) { client_->SetProfiling(on); }
  void ClearCache() { client_->ClearCache(); }

  nb::object ExecuteWithTuning(const std::string& operation, nb::handle shapes,
                               const nb::callable& work, nb::handle strategies) {
    return ExecuteOnce(*client_, operation, shapes, work, strategies);
  }

  Loaded Resolve(const std::string& problem, std::string_view on_miss, bool warm,
                 std::optional<int64_t> max_workspace_bytes, bool vendor_libraries) {
    if (max_workspace_bytes.value_or(0) < 0) Raise(BadInput("max_workspace_bytes is negative"));
    const v1::Problem parsed = ValueOrRaise(ParseProblem(problem));
    const ResolveOptions options{EnumNamed<v1::OnMiss>("on_miss", on_miss), max_workspace_bytes,
                                 vendor_libraries, ModeOf(warm)};
    return {ValueOrRaise(Blocking([&] { return client_->Resolve(parsed, options); }))};
  }

  const Connection& daemon() const { return client_->connection(); }

  nb::object Launch(std::string_view operation, const nb::tuple& inputs, const nb::tuple& outputs) {
    return LaunchOperation(*client_, classes_, operation, inputs, outputs, {}, {}, {});
  }

  nb::object LaunchWith(std::string_view operation, const nb::tuple& inputs,
                        const nb::tuple& outputs, const Attributes& attributes,
                        const Attributes& scalars, std::string_view on_miss) {
    return LaunchOperation(*client_, classes_, operation, inputs, outputs, attributes, scalars,
                           {.on_miss = EnumNamed<v1::OnMiss>("on_miss", on_miss)});
  }

  // `given` is a hone._candidates.Contest.
  nb::tuple Choose(nb::handle given, nb::object python_candidates) {
    PythonCandidates candidates(std::move(python_candidates));
    const nb::object rules = given.attr("rules");
    Contest contest{.name = Field<std::string>(given, "name"),
                    .key = Field<Attributes>(given, "key"),
                    .code = Field<std::string>(given, "code"),
                    .stream = std::nullopt,
                    .has_reference = Field<bool>(given, "has_reference"),
                    .rules = RulesOf(rules),
                    .sizes = Field<std::string>(given, "sizes"),
                    .program = Field<std::string>(given, "program"),
                    .tensors = ArgumentsOf(Field<std::vector<std::optional<View>>>(given, "views")),
                    .look_us = Field<double>(given, "look_us")};
    const nb::object agree = rules.attr("agree");
    if (!agree.is_none())
      contest.rules.agree = [&](std::span<double> numbers) {
        return candidates.Agree(agree, numbers);
      };
    if (Field<bool>(rules, "has_timer"))
      contest.rules.timer = std::bind_front(&PythonCandidates::TimeUs, &candidates);
    const int gpu = Field<int>(given, "gpu");
    if (gpu >= 0) contest.stream = std::bit_cast<Stream>(Field<uintptr_t>(given, "stream"));
    const auto memo = Field<std::string>(given, "memo");

    const OnGpu entered(gpu);
    StatusOr<PickPtr> chosen = Blocking([&] { return tuner_.Choose(memo, contest, candidates); });
    candidates.Reraise();
    const PickPtr pick = ValueOrRaise(std::move(chosen));
    nb::list trials;
    for (const v1::Trial& trial : pick->trials) {
      trials.append(nb::make_tuple(trial.strategy().name(), ParametersOf(trial.strategy()),
                                   trial.samples_us().empty() ? INFINITY : MedianUs(trial),
                                   trial.has_failure() ? OutcomeText(trial) : ""));
    }
    const auto left = [](Clock::time_point end) { return Seconds(end - Clock::now()).count(); };
    return nb::make_tuple(pick->strategy.name(), ParametersOf(pick->strategy), NameOf(pick->source),
                          pick->time_us, pick->tune_seconds,
                          nb::make_tuple(left(pick->until), left(pick->elsewhere_until)), trials,
                          pick->watch);
  }

 private:
  explicit Session(const Config& config)
      : client_(ValueOrRaise(Client::Connect(config))),
        tuner_(config, client_->connection(), Warn) {}

  static void Warn(const std::string& message) {
    const nb::gil_scoped_acquire locked;
    nb::module_::import_("hone.errors").attr("warn")(message);
  }

  v1::Query QueryOf(v1::Problem problem, const std::string& device, std::string_view level,
                    bool warm) const {
    v1::Query query = daemon().QueryFor(std::move(problem));
    *query.mutable_device() = ValueOrRaise(internal::DeviceNamed(device, daemon()));
    if (!level.empty()) query.set_level(EnumNamed<v1::Level>("level", level));
    query.set_timing_mode(ModeOf(warm));
    return query;
  }

  std::unique_ptr<Client> client_;
  Autotuner tuner_;
  TensorClasses classes_;
};

void Define(nb::module_& module) {
  using nb::literals::operator""_a;
  nb::set_leak_warnings(false);  // The default client lasts as long as the process.

  module.def("anchor", [](int64_t size, std::string_view level) {
    if (size < 0) Raise(BadInput("a size of {} has no anchor", size));
    return anchor(size, EnumNamed<v1::Level>("level", level));
  });
  module.def("take_anchored", [] { return std::exchange(internal::anchored, 0); });
  module.def("view_of_dlpack", ViewOfDlpack);

  nb::class_<View>(module, "View")
      .def("__init__",
           [](View* view, uintptr_t address, std::string dtype, int64_t itemsize,
              const std::vector<int64_t>& shape, const std::vector<int64_t>& strides, int gpu) {
             new (view) View{address,
                             std::move(dtype),
                             itemsize,
                             View::Sizes(shape.begin(), shape.end()),
                             View::Sizes(strides.begin(), strides.end()),
                             gpu};
           })
      .def_ro("address", &View::address)
      .def_ro("dtype", &View::dtype)
      .def_prop_ro(
          "shape",
          [](const View& view) { return std::vector(view.shape.begin(), view.shape.end()); })
      .def_prop_ro(
          "strides",
          [](const View& view) { return std::vector(view.strides.begin(), view.strides.end()); })
      .def_prop_ro("span",
                   [](const View& view) {
                     const kernels::Buffer span = view.Span();
                     return nb::make_tuple(std::bit_cast<uintptr_t>(span.data), span.bytes);
                   })
      .def_ro("gpu", &View::gpu);

  nb::class_<Loaded>(module, "Plan")
      .def("answer", [](const Loaded& loaded) { return FieldsOf(loaded.plan->answer()); })
      .def_prop_ro("superseded", [](const Loaded& loaded) { return loaded.plan->superseded(); })
      .def("launch", [](const Loaded& loaded, const std::vector<uintptr_t>& tensors,
                        uintptr_t workspace, uintptr_t stream, const Attributes& scalars) {
        LaunchPlan(*loaded.plan, tensors, workspace, stream, scalars);
      });

  DefineArrays(module);
  DefineArtifacts(module);
  DefineRouter(module);
  DefineWatch(module);

  nb::class_<Session>(module, "Session")
      .def(nb::init<const std::vector<std::string>&>())
      .def("define", &Session::Define)
      .def("tune", &Session::Tune)
      .def("lookup", &Session::Lookup)
      .def("execute", &Session::Execute)
      .def("keep", &Session::Keep)
      .def("drop", &Session::Drop)
      .def("residents", &Session::Residents)
      .def("stats", &Session::Stats)
      .def("profiles", &Session::Profiles)
      .def("set_profiling", &Session::SetProfiling)
      .def("clear_cache", &Session::ClearCache)
      .def("execute_once", &Session::ExecuteWithTuning, "operation"_a, "shapes"_a.none(), "work"_a,
           "strategies"_a.none())
      .def("resolve", &Session::Resolve, "problem"_a, "on_miss"_a, "warm"_a,
           "max_workspace_bytes"_a.none(), "vendor_libraries"_a)
      .def("router",
           [](const Session& session, std::string library, nb::callable record, bool routes_host) {
             return PythonRouter(session.daemon(), std::move(library), std::move(record),
                                 routes_host);
           })
      .def("ping",
           [](const Session& session) {
             const Connection& daemon = session.daemon();
             if (!daemon.config().bundle.empty()) return;
             if (const Status status = Blocking([&] { return daemon.Ping(); }); !status.ok())
               Raise(status);
           })
      .def("obtain",
           [](const Session& session, const std::string& key, double patience_seconds, bool held) {
             return ObtainArtifact(session.daemon(), key, patience_seconds, held);
           })
      .def("deposit",
           [](const Session& session, const std::string& key, const std::string& label,
              const nb::bytes& content,
              double seconds) { DepositArtifact(session.daemon(), key, label, content, seconds); })
      .def("launch", &Session::Launch)
      .def("launch_with", &Session::LaunchWith)
      .def("choose", &Session::Choose);
}

}  // namespace
}  // namespace hone::python

NB_MODULE(_native, module) {
  hone::python::Define(module);
}  // NOLINT: nanobind's own declarations.
