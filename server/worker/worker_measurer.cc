#include "server/worker/worker_measurer.h"

#include <algorithm>

#include "kernels/measure/instruments_code.h"
#include "tuning/plan.h"
#include "tuning/text.h"
#include "tuning/trial.h"

namespace hone {
namespace {

// Setting up and the reference are Hone's own code, so this is only against waiting for ever.
constexpr Seconds kSetUpTimeout{3600};

v1::Plan InstrumentsPlan() {
  v1::KernelStep kernel;
  *kernel.mutable_module() = InstrumentsModule();
  return KernelPlan(kernel, {});
}

}  // namespace

WorkerMeasurer::WorkerMeasurer(const Subject& subject, std::string device,
                               const Machinery& machinery)
    : subject_(subject),
      target_{subject.code(), subject.environment()},
      device_(std::move(device)),
      machinery_(machinery) {
  if (subject.environment().kind() != v1::DEVICE_KIND_GPU) return;
  machinery_.modules.Prepare(InstrumentsPlan(), {InstrumentsCode(), subject.environment()});
  machinery_.modules.Prepare(subject.MakeReference().plan, target_);
}

WorkerMeasurer::~WorkerMeasurer() {
  worker::Request request;
  request.mutable_close();
  if (worker_ && Call(request, kSetUpTimeout).ok()) {
    machinery_.workers.GiveBack("measure " + device_, std::move(worker_));
  }
}

void WorkerMeasurer::Prepare(std::span<const v1::Strategy> strategies) {
  for (const v1::Strategy& strategy : strategies) {
    if (auto plan = subject_.Plan(strategy); plan.ok())
      machinery_.modules.Prepare(*std::move(plan), target_);
  }
}

StatusOr<std::vector<v1::Trial>> WorkerMeasurer::Measure(std::span<const v1::Strategy> strategies,
                                                         int samples) {
  std::vector<v1::Trial> trials(strategies.size());
  std::vector<v1::Trial*> all;
  for (size_t i = 0; i < trials.size(); ++i) {
    *trials[i].mutable_strategy() = strategies[i];
    all.push_back(&trials[i]);
  }
  HONE_ASSIGN_OR_RETURN(const FileLock lock, LockDevice());
  HONE_RETURN_IF_ERROR(VerifyAndTime(all, samples));
  return trials;
}

// Keeps two daemons, of any users, from disturbing each other's samples.
StatusOr<FileLock> WorkerMeasurer::LockDevice() const {
  while (true) {
    StatusOr<FileLock> lock = FileLock::Try(fmt::format("/tmp/hone-device-{}.lock", device_), "");
    if (!absl::IsAlreadyExists(lock.status())) return lock;
    if (machinery_.stopping.WaitFor(std::chrono::milliseconds(2))) return Stopping();
  }
}

Status WorkerMeasurer::VerifyAndTime(const std::vector<v1::Trial*>& trials, int samples) {
  // A failure can cost the worker, and with it every candidate that it had verified.
  const auto unverified = [&](const v1::Trial* trial) {
    return !trial->has_failure() && !verified_.contains(StrategyText(trial->strategy()));
  };
  for (auto next = trials.begin();
       (next = std::ranges::find_if(trials, unverified)) != trials.end();) {
    if (!worker_) HONE_RETURN_IF_ERROR(Open());
    HONE_RETURN_IF_ERROR(Blame(**next, Verify((*next)->strategy())));
  }

  std::vector<v1::Trial*> passed = trials;
  std::erase_if(passed, [](const v1::Trial* trial) { return trial->has_failure(); });
  const Status timed = Time(passed, samples);
  if (timed.ok()) return timed;

  // Any of a pass may be at fault, so each is then measured alone.
  for (v1::Trial* trial : passed) trial->clear_samples_us();
  if (passed.size() == 1) HONE_RETURN_IF_ERROR(Blame(*passed.front(), timed));
  for (v1::Trial* trial : passed) HONE_RETURN_IF_ERROR(VerifyAndTime({trial}, samples));
  return OkStatus();
}

Status WorkerMeasurer::Open() {
  const Reference reference = subject_.MakeReference();
  worker::Request request;
  worker::Open& open = *request.mutable_open();
  *open.mutable_problem() = subject_.problem();
  open.mutable_checks()->Assign(reference.checks.begin(), reference.checks.end());
  HONE_ASSIGN_OR_RETURN(*open.mutable_reference(),
                        machinery_.modules.ProgramOf(reference.plan, target_));
  if (subject_.environment().kind() == v1::DEVICE_KIND_GPU) {
    HONE_ASSIGN_OR_RETURN(const worker::Program instruments,
                          machinery_.modules.ProgramOf(
                              InstrumentsPlan(), {InstrumentsCode(), subject_.environment()}));
    open.set_instruments_image(instruments.images().begin()->second);
  }

  Status status;
  for (int attempt = 0; attempt < 2; ++attempt) {
    HONE_ASSIGN_OR_RETURN(worker_, machinery_.workers.Take("measure " + device_));
    status = Call(request, kSetUpTimeout).status();
    if (!absl::IsAborted(status)) break;
  }
  if (status.ok() || status == Stopping()) return status;
  worker_.reset();
  return Within("cannot set up the tensors and the reference", status);
}

Status WorkerMeasurer::Verify(const v1::Strategy& strategy) {
  worker::Request request;
  request.mutable_verify()->set_name(StrategyText(strategy));
  HONE_ASSIGN_OR_RETURN(v1::Plan plan, subject_.Plan(strategy));
  HONE_ASSIGN_OR_RETURN(*request.mutable_verify()->mutable_program(),
                        machinery_.modules.ProgramOf(std::move(plan), target_));
  const auto runs = static_cast<double>(subject_.MakeReference().checks.size());
  HONE_RETURN_IF_ERROR(Call(std::move(request), machinery_.trial_timeout * runs).status());
  verified_.insert(StrategyText(strategy));
  return OkStatus();
}

// Each pass starts one place further on, so that no candidate always follows the same rival.
Status WorkerMeasurer::Time(const std::vector<v1::Trial*>& trials, int samples) {
  std::vector<v1::Trial*> order = trials;
  for (int pass = 0; pass < samples && !order.empty(); ++pass) {
    worker::Request request;
    for (const v1::Trial* trial : order)
      request.mutable_time()->add_names(StrategyText(trial->strategy()));
    HONE_ASSIGN_OR_RETURN(const worker::Reply reply,
                          Call(std::move(request), machinery_.trial_timeout * order.size()));
    for (int i = 0; i < reply.times_us_size(); ++i) order[i]->add_samples_us(reply.times_us(i));
    std::ranges::rotate(order, order.begin() + 1);
  }
  return OkStatus();
}

// Records a failure that is the candidate's. One that is killed from outside gets a second chance.
Status WorkerMeasurer::Blame(v1::Trial& trial, const Status& status) {
  if (absl::IsAborted(status)) {
    if (interrupted_.insert(StrategyText(trial.strategy())).second) return OkStatus();
    *trial.mutable_failure() = FailureOf(absl::InternalError(status.message()));
    return OkStatus();
  }
  if (!BlamesCandidate(status)) return status;
  *trial.mutable_failure() = FailureOf(status);
  return OkStatus();
}

StatusOr<worker::Reply> WorkerMeasurer::Call(worker::Request request, Seconds deadline) {
  request.set_device(device_);
  StatusOr<worker::Reply> reply = worker_->Call(request, deadline);
  const bool harmless = reply.ok() || absl::IsUnimplemented(reply.status()) ||
                        absl::IsResourceExhausted(reply.status());
  if (!harmless) {
    worker_.reset();
    verified_.clear();
  }
  return reply;
}

}  // namespace hone
