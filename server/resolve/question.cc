// The resolver's part that turns requests into questions.
#include "server/resolve/resolver.h"
#include "tuning/family/offer.h"
#include "tuning/verdict/select.h"

namespace hone {

StatusOr<Question> Resolver::Check(const v1::Query& query, const User& user) const {
  const v1::TimingMode mode = std::max(query.timing_mode(), v1::TIMING_MODE_COLD);
  const v1::Objective objective = std::max(query.objective(), v1::OBJECTIVE_TIME);
  if (!v1::Objective_IsValid(query.objective())) return BadInput("the objective is unknown");
  Definitions::Entry defined;
  v1::DeviceSelector selector = query.device();
  if (!query.definition().empty()) {
    if (selector.kind() == v1::DEVICE_KIND_MACHINE)
      return BadInput("only built-in operations are placed; name the CPU or a GPU");
    HONE_ASSIGN_OR_RETURN(defined, definitions_.Find(query.definition(), user));
    HONE_ASSIGN_OR_RETURN(selector, DeviceFor(defined.family->code(), selector));
  }
  double max_error = 0;
  const auto describe = [&](const v1::Device& device) -> StatusOr<Subject> {
    if (objective != v1::OBJECTIVE_TIME && device.environment().kind() != v1::DEVICE_KIND_GPU)
      return BadInput("energy is measured through NVML, and so only on a GPU");
    if (defined.family) {
      v1::Environment with_compilers = device.environment();
      with_compilers.mutable_versions()->insert(defined.versions.begin(), defined.versions.end());
      return Subject::Of(defined.family, query.problem(), with_compilers, mode, objective);
    }
    v1::Problem problem = WithDefaults(query, device);
    if (const v1::Numerics& wanted = problem.numerics();
        wanted.precision() == v1::PRECISION_ADAPTIVE &&
        (!wanted.has_mixed_precision() || wanted.mixed_precision()))
      max_error = wanted.max_error() > 0 ? wanted.max_error() : config_.max_error;
    return registry_.Find(std::move(problem), device.environment(), mode, objective);
  };
  StatusOr<Question> question = Check(query, user, selector, describe);
  if (question.ok() && question->subject.reducible()) question->max_error = max_error;
  return question;
}

StatusOr<Question> Resolver::Check(const v1::Query& query, const User& user,
                                   const v1::DeviceSelector& selector,
                                   const Describe& describe) const {
  if (!v1::Level_IsValid(query.level()))
    return BadInput("the level {} is unknown", static_cast<int>(query.level()));
  if (!v1::TimingMode_IsValid(query.timing_mode())) return BadInput("the timing mode is unknown");
  if (query.constraints().max_workspace_bytes() < 0)
    return BadInput("max_workspace_bytes is negative");
  HONE_ASSIGN_OR_RETURN(const v1::Device* device, parts_.machinery.devices.Select(selector));
  HONE_ASSIGN_OR_RETURN(Subject subject, describe(*device));
  if (subject.code().submission || subject.code().measured_by == kMeasuredByClient)
    subject.SetOwner(user.name);
  return Question{.subject = std::move(subject),
                  .device = *device,
                  .constraints = query.constraints(),
                  .asked = query.problem(),
                  .job = {user.Scoped(query.job()), query.job_is_local()},
                  .level = query.level() == v1::LEVEL_UNSPECIFIED ? level_ : query.level(),
                  .user = user,
                  .accepts_stale = query.accept_stale(),
                  .frozen = query.frozen() || config_.frozen,
                  .any_card = !NamesCard(selector)};
}

StatusOr<Question> Resolver::Part(const Question& whole, int64_t rows,
                                  const v1::Device& device) const {
  if (rows == 0 && &device == &whole.device) return whole;
  HONE_ASSIGN_OR_RETURN(Subject subject, registry_.Part(whole.subject, rows, device.environment()));
  return Question{.subject = std::move(subject),
                  .device = device,
                  .constraints = whole.constraints,
                  .asked = v1::Problem::default_instance(),
                  .job = whole.job,
                  .level = whole.level,
                  .user = whole.user,
                  .executes = true,
                  .trial = whole.trial,
                  .accepts_stale = whole.accepts_stale,
                  .frozen = whole.frozen};
}

// The settings of [gpu] leave the CPU alone.
v1::Problem Resolver::WithDefaults(const v1::Query& query, const v1::Device& device) const {
  v1::Problem problem = query.problem();
  if (&device == &parts_.machinery.devices.cpu()) return problem;
  v1::Numerics numerics = NumericsOf(config_);
  numerics.MergeFrom(query.default_numerics());
  const v1::Numerics& asked = query.problem().numerics();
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

}  // namespace hone
