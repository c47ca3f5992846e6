#include "server/core.h"

#include <sched.h>

namespace hone {
namespace {

// A driver that is not persistent takes seconds for each GPU.
constexpr Seconds kProbeTimeout{120};

int CompilersFor(const Config& config) {
  if (config.compilers > 0) return static_cast<int>(config.compilers);
  cpu_set_t allowed;
  return sched_getaffinity(0, sizeof allowed, &allowed) == 0 ? CPU_COUNT(&allowed) : 1;
}

}  // namespace

Core::Core(const Config& config, const Registry& registry, Log log, std::unique_ptr<Store> store,
           const Event& stopping)
    : config_(config),
      log_(std::move(log)),
      stopping_(stopping),
      store_(std::move(store)),
      workers_(stopping),
      modules_(*store_, workers_, CompilersFor(config), config.compile_timeout),
      resolver_(
          {.registry = registry,
           .devices = devices_,
           .store = *store_,
           .machinery = {workers_, modules_, stopping, config.trial_timeout},
           .counters = counters_,
           .log = log_,
           .level = config.level == v1::LEVEL_UNSPECIFIED ? v1::LEVEL_BALANCED : config.level}) {}

StatusOr<std::unique_ptr<Core>> Core::Start(const Config& config, const Registry& registry,
                                            const Log& log, const std::string& address,
                                            const Event& stopping) {
  HONE_ASSIGN_OR_RETURN(
      auto store, Store::Open({.path = config.disable_cache ? "" : config.store,
                               .owner = fmt::format("honed, process {}, at {}", getpid(), address),
                               .warn = [log](const std::string& message) { log.Warn(message); }}));
  std::unique_ptr<Core> core(new Core(config, registry, log, std::move(store), stopping));

  worker::Request probe;
  probe.mutable_probe();
  const StatusOr<worker::Reply> reply = core->workers_.Call("probe", probe, kProbeTimeout);
  core->workers_.RetireIdle({});
  if (!reply.ok()) return Within("cannot list this machine's devices", reply.status());
  core->devices_ = reply->devices();
  for (const v1::Device& device : core->devices_.devices()) core->serving_[device.id()];
  return core;
}

StatusOr<SharedTensors> Core::NewTensors(const Question& question) const {
  return SharedTensors::Create(question.subject.problem(), config_.max_execute_mib << 20);
}

Status Core::Execute(const Question& question, const v1::Plan& plan, const SharedTensors& tensors) {
  const Subject& subject = question.subject;
  worker::Request request;
  request.set_device(question.device);
  *request.mutable_run()->mutable_problem() = subject.problem();
  HONE_ASSIGN_OR_RETURN(*request.mutable_run()->mutable_program(),
                        modules_.ProgramOf(plan, {subject.code(), subject.environment()}));

  const std::lock_guard lock(serving_.at(question.device));
  // A new worker's start and the copies come on top of the run.
  const Seconds deadline = config_.trial_timeout + kProbeTimeout;
  HONE_RETURN_IF_ERROR(
      workers_.Call("serve " + question.device, request, deadline, tensors.fd()).status());
  ++counters_.executions;
  return OkStatus();
}

v1::GetStatsResponse Core::Stats() const {
  v1::GetStatsResponse stats;
  stats.set_tunes(counters_.tunes);
  stats.set_hits(counters_.hits);
  stats.set_misses(counters_.misses);
  stats.set_verdicts(std::ssize(store_->Verdicts()));
  stats.set_trials(counters_.trials);
  stats.set_compiles(modules_.compiles());
  stats.set_executions(counters_.executions);
  stats.set_workers(workers_.alive());
  stats.set_uptime_seconds(Seconds(Clock::now() - counters_.start).count());
  stats.set_pid(getpid());
  stats.set_store(store_->path());
  stats.set_store_problem(store_->Problem());
  return stats;
}

}  // namespace hone
