#include "server/worker/worker_measurer.h"

#include <algorithm>
#include <utility>

#include "base/numbers.h"
#include "kernels/measure/instruments_code.h"
#include "tuning/family/plan.h"
#include "tuning/measure/trial.h"
#include "tuning/problem/text.h"

namespace hone::server {
namespace {

// Setting up and the reference are Hone's own code, so this is only against waiting for ever.
constexpr Seconds kSetUpTimeout{3600};

constexpr size_t kMaxLoaded = 2048;  // Each candidate that a worker keeps holds a module.
constexpr Seconds kWatchEvery{0.1};  // A look takes a twentieth of that.

// More signals than this are no accident, and end the tune.
constexpr int kMostSignals = 3;

// The first run after the GPU has idled can be a microsecond off, which matters below this.
constexpr double kBriefUs = 100;

v1::Plan PlanOf(const v1::Module& module) {
  v1::KernelStep kernel;
  *kernel.mutable_module() = module;
  return KernelPlan(kernel);
}

void PrepareInstruments(const v1::Environment& environment, const ComputeResources& resources) {
  if (environment.kind() != v1::DEVICE_KIND_GPU) return;
  resources.modules.Prepare(
      {PlanOf(kernels::InstrumentsModule()), PlanOf(kernels::CeilingsModule())},
      {kernels::InstrumentsCode(), environment});
}

StatusOr<std::string> InstrumentImage(const v1::Module& module, const v1::Environment& environment,
                                      const ComputeResources& resources) {
  if (environment.kind() != v1::DEVICE_KIND_GPU) return "";
  HONE_ASSIGN_OR_RETURN(
      const worker::Program program,
      resources.modules.ProgramOf(PlanOf(module), {kernels::InstrumentsCode(), environment}));
  return program.images().begin()->second;
}

Status SurveyWith(Worker& worker, const std::string& device, const v1::Environment& environment,
                  const ComputeResources& resources) {
  worker::Request request = resources.RequestFor(device);
  HONE_ASSIGN_OR_RETURN(*request.mutable_survey()->mutable_ceilings_image(),
                        InstrumentImage(kernels::CeilingsModule(), environment, resources));
  HONE_ASSIGN_OR_RETURN(*request.mutable_survey()->mutable_instruments_image(),
                        InstrumentImage(kernels::InstrumentsModule(), environment, resources));
  HONE_ASSIGN_OR_RETURN(const Turns::Turn turn,
                        resources.devices.turns().Take({device}, Turns::Purpose::kMeasure));
  const ProcessPauser::Hold compilers =
      environment.kind() == v1::DEVICE_KIND_GPU ? nullptr : resources.modules.Pause();
  HONE_ASSIGN_OR_RETURN(const worker::Reply reply, worker.Call(request, kSetUpTimeout));
  resources.devices.SetCeilings(device, reply.ceilings());
  return OkStatus();
}

// After a fault, a CUDA context is of no more use.
bool IsFitAfter(const Worker& worker, const Status& survey) {
  return worker.alive() && !absl::IsInternal(survey);
}

// It does not compile, or cannot be launched. Such code is not what its author runs untuned,
// whereas code that has crashed or been stopped may be, and nothing else could vouch for its
// result.
bool CouldNeverRun(const Status& failure) {
  return absl::IsUnknown(failure) || absl::IsUnimplemented(failure);
}

// What a tune ends with if it has no reference.
Status ErrorOfReference(const Reference& reference, const Status& failure) {
  if (absl::IsResourceExhausted(failure) ||
      (!BlamesCandidate(failure) && !absl::IsAborted(failure)))
    return Within("cannot set up the tensors and the reference", failure);
  if (!reference.is_default)
    return Error(Code::kFailedPrecondition, "there is no verdict, because the reference fails: {}",
                 MessageOf(failure));
  return Error(
      Code::kFailedPrecondition,
      "there is no verdict, because the default configuration is the reference and it fails: {}\n"
      "Declare a `reference` kernel, `expected` values, or a `default` that works",
      MessageOf(failure));
}

// It fills the inputs that candidates are timed on, computes nothing, and accepts any number.
Reference WithoutComparison(Reference reference) {
  reference.plan.clear_steps();
  reference.checks = {reference.checks.back()};
  reference.checks.back().clear_allowances();
  reference.checks.back().set_absolute(INFINITY);
  return reference;
}

}  // namespace

Status SurveyDevice(const std::string& device, const v1::Environment& environment,
                    const ComputeResources& resources) {
  PrepareInstruments(environment, resources);
  const std::string role = MeasuringRole(device);
  HONE_ASSIGN_OR_RETURN(std::unique_ptr<Worker> worker, resources.workers.Take(role));
  const Status status = SurveyWith(*worker, device, environment, resources);
  if (IsFitAfter(*worker, status)) resources.workers.GiveBack(role, std::move(worker));
  return status;
}

WorkerMeasurer::WorkerMeasurer(const ProblemInstance& instance, std::string device,
                               const ComputeResources& resources)
    : DeviceMeasurer(std::move(device), resources),
      instance_(instance),
      reference_(instance.MakeReference()),
      target_(ModuleCache::TargetOf(instance)) {
  PrepareInstruments(instance.environment(), resources);
  resources.modules.Prepare({reference_.plan}, target_);
}

WorkerMeasurer::~WorkerMeasurer() {
  // A caller's host code can leave anything behind in its process.
  if (instance_.code().has_foreign_host_code()) return;
  worker::Request request = resources().RequestFor(device());
  request.mutable_close();
  if (worker_ && Call(request, kSetUpTimeout).ok())
    resources().workers.GiveBack(role(), std::move(worker_));
}

void WorkerMeasurer::Prepare(std::span<const v1::Strategy> strategies) {
  if (!compiles()) return;
  std::vector<v1::Plan> plans;
  for (const v1::Strategy& strategy : strategies) {
    if (auto plan = instance_.Plan(strategy); plan.ok()) plans.push_back(*std::move(plan));
  }
  resources().modules.Prepare(std::move(plans), target_);
}

bool WorkerMeasurer::IsReady(const v1::Strategy& strategy) const {
  return !compiles() ||
         resources().modules.Has(instance_.Plan(strategy).value_or(v1::Plan()), target_);
}

StatusOr<std::vector<v1::Trial>> WorkerMeasurer::Measure(const Round& round) {
  std::vector<v1::Trial> trials(round.strategies.size());
  Trials all;
  for (size_t i = 0; i < trials.size(); ++i) {
    *trials[i].mutable_strategy() = round.strategies[i];
    trials[i].set_objective(instance_.key().objective());
    all.push_back(&trials[i]);
  }
  if (std::exchange(checked_, round.checked) != round.checked || verified_.size() > kMaxLoaded)
    Discard();
  set_up_by_ = Clock::now().time_since_epoch() + round.set_up_time;
  HONE_RETURN_IF_ERROR(VerifyAndTime(all, round));
  if (worker_ && !disturbed_ && Clock::now() - watched_ > kWatchEvery)
    HONE_RETURN_IF_ERROR(Watch());
  disturbed_ = disturbed_ || resources().devices.turns().Crowded(device());
  for (v1::Trial& trial : trials) {
    trial.set_disturbed(disturbed_ && !trial.has_failure());
    if (!compiles()) continue;
    const v1::Plan plan = instance_.Plan(trial.strategy()).value_or(v1::Plan());
    trial.set_compile_seconds(resources().modules.CompileTime(plan, target_).count());
    if (on_gpu()) trial.set_compiler_log(resources().modules.CompilerLog(plan, target_));
  }
  return trials;
}

double WorkerMeasurer::LimitUs() const {
  if (wants_energy()) return 0;
  return hone::LimitUs(instance_.cost(),
                       resources().devices.CeilingsOf(device()).value_or(v1::Ceilings()),
                       instance_.key().timing_mode());
}

Status WorkerMeasurer::VerifyAndTime(const Trials& trials, const Round& round) {
  // A failure can cost the worker, and with it every candidate that it had verified.
  const auto unverified = [&](const v1::Trial* trial) {
    return !trial->has_failure() && !verified_.contains(StrategyText(trial->strategy()));
  };
  for (auto next = trials.begin();
       (next = std::ranges::find_if(trials, unverified)) != trials.end();) {
    if (!worker_) HONE_RETURN_IF_ERROR(Open());
    // What needs no compiler goes first, while the rest compile.
    const auto ready = std::find_if(next, trials.end(), [&](const v1::Trial* trial) {
      return unverified(trial) && IsReady(trial->strategy());
    });
    if (ready != trials.end()) next = ready;
    HONE_RETURN_IF_ERROR(Blame(**next, Verify((*next)->strategy())));
  }

  Trials passed = trials;
  std::erase_if(passed, [](const v1::Trial* trial) { return trial->has_failure(); });
  if (passed.empty()) return OkStatus();
  const Status timed = WithDevice([&] { return Time(passed, round); });
  if (timed.ok() || timed == Stopping() || absl::IsFailedPrecondition(timed)) return timed;

  // Any of a pass may be at fault, so each is then measured alone.
  resources().log.Warn(fmt::format("{}: timing failed, so {} candidates are checked again: {}",
                                   instance_.label(), passed.size(), MessageOf(timed)));
  for (v1::Trial* trial : passed) {
    trial->clear_samples_us();
    trial->clear_samples_joules();
  }
  if (passed.size() == 1) HONE_RETURN_IF_ERROR(Blame(*passed.front(), timed));
  for (v1::Trial* trial : passed) HONE_RETURN_IF_ERROR(VerifyAndTime({trial}, round));
  return OkStatus();
}

// The first reference that works stays the reference.
Status WorkerMeasurer::Open() {
  Status of_default;
  while (true) {
    Status status = OpenWithReference();
    if (absl::IsAborted(status)) status = OpenWithReference();
    if (status.ok()) break;
    Discard();
    if (status == Stopping() || status == OutOfTime()) return status;
    if (!CouldNeverRun(status))
      return ErrorOfReference(
          reference_,
          of_default.ok() ? status : Within(MessageOf(of_default) + "\nSo does the next", status));
    of_default.Update(status);
    if (reference_.stand_ins.empty()) return ErrorOfReference(reference_, of_default);
    resources().modules.Prepare(reference_.stand_ins, target_);
    reference_.plan = reference_.stand_ins.front();
    reference_.stand_ins.erase(reference_.stand_ins.begin());
  }
  reference_.stand_ins.clear();
  if (!of_default.ok())
    resources().log.Warn(
        fmt::format("{}: the default cannot run, so another configuration is the reference: {}",
                    instance_.label(), MessageOf(of_default)));
  return OkStatus();
}

// The survey comes before the tensors, so that their memory does not add up. A tune can do without.
Status WorkerMeasurer::TakeWorker() {
  HONE_ASSIGN_OR_RETURN(worker_, resources().workers.Take(role()));
  worker::Request request = resources().RequestFor(device());
  request.mutable_wake();
  HONE_RETURN_IF_ERROR(Call(request, kSetUpTimeout).status());
  if (resources().devices.CeilingsOf(device()) || std::exchange(surveyed_, true)) return OkStatus();
  const Status status = SurveyWith(*worker_, device(), instance_.environment(), resources());
  return IsFitAfter(*worker_, status) ? OkStatus() : TakeWorker();
}

Status WorkerMeasurer::OpenWithReference() {
  HONE_RETURN_IF_ERROR(TakeWorker());
  worker::Request request = resources().RequestFor(device());
  worker::Open& open = *request.mutable_open();
  const Reference reference = checked_ ? reference_ : WithoutComparison(reference_);
  *open.mutable_problem() = instance_.problem();
  open.mutable_checks()->Assign(reference.checks.begin(), reference.checks.end());
  open.set_reference_on_host(reference_.on_host);
  if (reference_.slab) *open.mutable_slab() = *reference_.slab;
  HONE_ASSIGN_OR_RETURN(*open.mutable_reference(),
                        resources().modules.ProgramOf(reference.plan, target_));
  HONE_ASSIGN_OR_RETURN(
      *open.mutable_instruments_image(),
      InstrumentImage(kernels::InstrumentsModule(), instance_.environment(), resources()));
  // A caller's samples and reference get a run's time each.
  const Seconds deadline =
      instance_.code().submission ? 2 * resources().trial_timeout : kSetUpTimeout;
  const int64_t slabs = reference_.slab ? CeilDiv(instance_.problem().inputs(0).shape(0),
                                                  reference_.slab->inputs(0).shape(0))
                                        : 0;
  return WithDevice([&] {
    const Clock::time_point start = Clock::now();
    const Status status = CallReference(request, deadline);
    // Opening has run one slab of each check, and the device may get busier.
    reference_time_ = 4 * slabs * (Clock::now() - start);
    return status;
  });
}

// For a call that runs the reference, which the budget cuts short.
Status WorkerMeasurer::CallReference(const worker::Request& request, Seconds deadline) {
  const Seconds left = set_up_by_ - Clock::now().time_since_epoch();
  if (left <= Seconds()) return OutOfTime();
  const Status status = Call(request, std::min(deadline, left)).status();
  return absl::IsDeadlineExceeded(status) && left < deadline ? OutOfTime() : status;
}

Status WorkerMeasurer::Verify(const v1::Strategy& strategy) {
  worker::Request request = resources().RequestFor(device());
  request.mutable_verify()->set_name(StrategyText(strategy));
  HONE_ASSIGN_OR_RETURN(v1::Plan plan, instance_.Plan(strategy));
  HONE_ASSIGN_OR_RETURN(*request.mutable_verify()->mutable_program(),
                        resources().modules.ProgramOf(std::move(plan), target_));
  HONE_RETURN_IF_ERROR(WithDevice([&] {
    const Seconds deadline = resources().trial_timeout * reference_.checks.size() + reference_time_;
    return reference_.slab ? CallReference(request, deadline) : Call(request, deadline).status();
  }));
  verified_.insert(StrategyText(strategy));
  return OkStatus();
}

Status WorkerMeasurer::Time(const Trials& trials, const Round& round) {
  const bool warm = instance_.key().timing_mode() == v1::TIMING_MODE_WARM;
  Seconds each = resources().trial_timeout * (warm ? 2 : 1);
  if (wants_energy()) each += resources().trial_timeout + 10 * kEnergyWindow;
  return TakePasses(trials, round, [&](const Trials& rivals) {
    worker::Request request = resources().RequestFor(device());
    request.mutable_time()->set_warm(warm);
    request.mutable_time()->set_energy(wants_energy());
    for (const v1::Trial* trial : rivals)
      request.mutable_time()->add_names(StrategyText(trial->strategy()));
    request.mutable_time()->set_lead_in(on_gpu() && last_sample_us_ < kBriefUs);
    HONE_ASSIGN_OR_RETURN(const worker::Reply reply, Call(request, each * rivals.size()));
    if (reply.times_us_size() != std::ssize(rivals) ||
        reply.joules_size() > reply.times_us_size()) {
      Discard();
      return absl::InternalError("its worker's reply is garbled");
    }
    for (int i = 0; i < reply.times_us_size(); ++i) rivals[i]->add_samples_us(reply.times_us(i));
    last_sample_us_ = std::ranges::min(reply.times_us());
    for (int i = 0; i < reply.joules_size(); ++i) rivals[i]->add_samples_joules(reply.joules(i));
    return OkStatus();
  });
}

Status WorkerMeasurer::Watch() {
  worker::Request request = resources().RequestFor(device());
  request.mutable_watch();
  return WithDevice([&] {
    const StatusOr<worker::Reply> reply = Call(request, kSetUpTimeout);
    disturbed_ = (reply.ok() && reply->contended()) ||
                 resources().devices.monitor().Read(device()).throttled;
    watched_ = Clock::now();
    return reply.status() == Stopping() ? reply.status() : OkStatus();
  });
}

// Records a failure that is the candidate's. The OOM killer and a loaded machine end good
// candidates too, so one that is killed or runs late gets a second chance. One that is killed again
// has lacked memory, for all that is known, and the next tune tries it again.
Status WorkerMeasurer::Blame(v1::Trial& trial, const Status& status) {
  if (WasToldToEnd(status)) return GoOnAfter(status);
  const bool doubtful = absl::IsAborted(status) || absl::IsDeadlineExceeded(status);
  if (doubtful && interrupted_.insert(StrategyText(trial.strategy())).second) return OkStatus();
  const Status fault =
      absl::IsAborted(status) ? absl::ResourceExhaustedError(status.message()) : status;
  if (!BlamesCandidate(fault)) return status;
  *trial.mutable_failure() = FailureOf(fault);
  return OkStatus();
}

Status WorkerMeasurer::GoOnAfter(const Status& signal) {
  if (++signals_ <= kMostSignals) return OkStatus();
  return Error(Code::kFailedPrecondition,
               "there is no verdict, because a worker was ended from outside {} times: {}; no "
               "candidate is blamed, so tune again",
               signals_, MessageOf(signal));
}

StatusOr<worker::Reply> WorkerMeasurer::Call(const worker::Request& request, Seconds deadline) {
  StatusOr<worker::Reply> reply = worker_->Call(request, deadline);
  if (!reply.ok() && !absl::IsUnimplemented(reply.status()) &&
      !absl::IsResourceExhausted(reply.status()) && !LeftUnharmed(reply.status()))
    Discard();
  return reply;
}

void WorkerMeasurer::Discard() {
  worker_.reset();
  verified_.clear();
}

}  // namespace hone::server
