#include "server/resolve/query_checker.h"

#include "tuning/family/offer.h"
#include "tuning/verdict/select.h"

namespace hone::server {
namespace {

v1::Level LevelOf(const v1::Query& sent, const Config& config) {
  if (sent.level() != v1::LEVEL_UNSPECIFIED) return sent.level();
  return config.level != v1::LEVEL_UNSPECIFIED ? config.level : v1::LEVEL_BALANCED;
}

FrozenBy WhoFreezes(const v1::Query& sent, const Config& config) {
  if (config.frozen) return FrozenBy::kDaemon;
  return sent.frozen() ? FrozenBy::kClient : FrozenBy::kNobody;
}

}  // namespace

StatusOr<CheckedQuery> QueryChecker::Check(const v1::Query& sent, const User& user) const {
  const v1::TimingMode mode = std::max(sent.timing_mode(), v1::TIMING_MODE_COLD);
  const v1::Objective objective = std::max(sent.objective(), v1::OBJECTIVE_TIME);
  if (!v1::Objective_IsValid(sent.objective())) return BadInput("the objective is unknown");
  Definitions::Entry defined;
  v1::DeviceSelector selector = sent.device();
  if (!sent.definition().empty()) {
    if (selector.kind() == v1::DEVICE_KIND_MACHINE)
      return BadInput("only built-in operations are placed; name the CPU or a GPU");
    HONE_ASSIGN_OR_RETURN(defined, definitions_.Find(sent.definition(), user));
    HONE_ASSIGN_OR_RETURN(selector, DeviceFor(defined.family->code(), selector));
  }
  double max_error = 0;
  const auto describe = [&](const v1::Device& device) -> StatusOr<ProblemInstance> {
    if (objective != v1::OBJECTIVE_TIME && device.environment().kind() != v1::DEVICE_KIND_GPU)
      return BadInput("energy is measured through NVML, and so only on a GPU");
    if (defined.family) {
      v1::Environment with_compilers = device.environment();
      with_compilers.mutable_versions()->insert(defined.versions.begin(), defined.versions.end());
      return ProblemInstance::Of(defined.family, sent.problem(), with_compilers, mode, objective);
    }
    v1::Problem problem = WithDefaults(sent, device);
    if (const v1::Numerics& wanted = problem.numerics();
        wanted.precision() == v1::PRECISION_ADAPTIVE &&
        (!wanted.has_mixed_precision() || wanted.mixed_precision()))
      max_error = wanted.max_error() > 0 ? wanted.max_error() : config_.max_error;
    return BuiltIn(std::move(problem), device, mode, objective);
  };
  StatusOr<CheckedQuery> query = Check(sent, user, selector, describe);
  if (query.ok() && query->instance.reducible()) query->max_error = max_error;
  return query;
}

StatusOr<CheckedQuery> QueryChecker::Check(const v1::Offer& offer, const User& user) const {
  return Check(offer.query(), user, offer.query().device(),
               [&](const v1::Device& device) { return InstanceOf(offer, device.environment()); });
}

StatusOr<CheckedQuery> QueryChecker::CheckToExecute(const v1::Query& sent, const User& user) const {
  StatusOr<CheckedQuery> query = Check(sent, user);
  if (query.ok()) query->executes = true;
  return query;
}

StatusOr<CheckedQuery> QueryChecker::Check(const v1::Query& sent, const User& user,
                                           const v1::DeviceSelector& selector,
                                           const Describe& describe) const {
  if (!v1::Level_IsValid(sent.level()))
    return BadInput("the level {} is unknown", static_cast<int>(sent.level()));
  if (!v1::TimingMode_IsValid(sent.timing_mode())) return BadInput("the timing mode is unknown");
  if (sent.constraints().max_workspace_bytes() < 0)
    return BadInput("max_workspace_bytes is negative");
  HONE_ASSIGN_OR_RETURN(const v1::Device* device, devices_.Select(selector));
  HONE_ASSIGN_OR_RETURN(ProblemInstance instance, describe(*device));
  instance.SetCeilings(devices_.CeilingsOf(device->id()).value_or(v1::Ceilings()));
  if (instance.code().submission || instance.code().measured_by == kMeasuredByClient)
    instance.SetOwner(user.name);
  return CheckedQuery{.instance = std::move(instance),
                      .device = *device,
                      .constraints = sent.constraints(),
                      .asked = sent.problem(),
                      .job = {user.Scoped(sent.job()), sent.job_is_local()},
                      .level = LevelOf(sent, config_),
                      .user = user,
                      .accepts_stale = sent.accept_stale(),
                      .frozen_by = WhoFreezes(sent, config_),
                      .any_card = !NamesCard(selector)};
}

StatusOr<CheckedQuery> QueryChecker::Part(const CheckedQuery& whole, int64_t rows,
                                          const v1::Device& device) const {
  if (rows == 0 && &device == &whole.device) return whole;
  HONE_ASSIGN_OR_RETURN(ProblemInstance instance,
                        registry_.Part(whole.instance, rows, device.environment()));
  instance.SetCeilings(devices_.CeilingsOf(device.id()).value_or(v1::Ceilings()));
  return CheckedQuery{.instance = std::move(instance),
                      .device = device,
                      .constraints = whole.constraints,
                      .asked = v1::Problem::default_instance(),
                      .job = whole.job,
                      .level = whole.level,
                      .user = whole.user,
                      .executes = true,
                      .trial = whole.trial,
                      .accepts_stale = whole.accepts_stale,
                      .frozen_by = whole.frozen_by};
}

// Execute asks at every call, and describing a problem takes longer than a small product.
StatusOr<ProblemInstance> QueryChecker::BuiltIn(v1::Problem problem, const v1::Device& device,
                                                v1::TimingMode mode,
                                                v1::Objective objective) const {
  std::string name = fmt::format("{} {} {}\n", device.id(), int{mode}, int{objective});
  problem.AppendToString(&name);
  if (const std::lock_guard lock(mutex_); const ProblemInstance* known = recent_.Find(name))
    return *known;
  HONE_ASSIGN_OR_RETURN(ProblemInstance instance,
                        registry_.Find(std::move(problem), device.environment(), mode, objective));
  const size_t cost = name.size() + 1024;
  const std::lock_guard lock(mutex_);
  recent_.Put(std::move(name), instance, cost);
  return instance;
}

// The settings of [gpu] leave the CPU alone.
v1::Problem QueryChecker::WithDefaults(const v1::Query& sent, const v1::Device& device) const {
  v1::Problem problem = sent.problem();
  if (&device == &devices_.cpu()) return problem;
  v1::Numerics numerics = NumericsOf(config_);
  numerics.MergeFrom(sent.default_numerics());
  const v1::Numerics& asked = sent.problem().numerics();
  if (numerics.precision() > v1::PRECISION_FP32 && asked.precision() == v1::PRECISION_UNSPECIFIED)
    problem.mutable_numerics()->set_precision(numerics.precision());
  if (problem.numerics().precision() == v1::PRECISION_ADAPTIVE && asked.max_error() == 0)
    problem.mutable_numerics()->set_max_error(numerics.max_error());
  if (numerics.has_mixed_precision() && !numerics.mixed_precision() && !asked.has_mixed_precision())
    problem.mutable_numerics()->set_mixed_precision(false);
  if (numerics.has_tensor_cores() && !numerics.tensor_cores() && !asked.has_tensor_cores())
    problem.mutable_numerics()->set_tensor_cores(false);
  return problem;
}

}  // namespace hone::server
