#include "server/core.h"

#include <malloc.h>
#include <sched.h>
#include <unistd.h>

#include <random>

#include "base/machine.h"
#include "server/devices/cards.h"
#include "server/serve/placement_measurer.h"
#include "server/siblings.h"
#include "server/worker/confinement.h"

namespace hone::server {
namespace {

constexpr Seconds kSiblingsSeenWithin{0.5};

int CompilersFor(const Config& config) {
  if (config.compilers > 0) return static_cast<int>(config.compilers);
  cpu_set_t allowed;
  return sched_getaffinity(0, sizeof allowed, &allowed) == 0 ? CPU_COUNT(&allowed) : 1;
}

worker::Confinement ConfinementOf(const Config& config) {
  worker::Confinement confinement;
  confinement.set_enforced(config.confine != Confining::kOff);
  confinement.mutable_readable()->Assign(config.readable.begin(), config.readable.end());
  confinement.set_compile_memory_bytes(config.compile_memory_mib << 20);
  return confinement;
}

// A new store's first request is a tune, and a compiler takes as long to start as to compile.
void StartCompilers(WorkerPool& workers, int count) {
  std::vector<StatusOr<std::unique_ptr<Worker>>> started(count);
  for (auto& worker : started) worker = workers.Take(kCompilingRole);
  for (auto& worker : started) {
    if (worker.ok()) workers.GiveBack(kCompilingRole, *std::move(worker));
  }
}

// Earlier versions left the default store, and the bundles beside it, open to every user.
void CloseDefaultFolder(const Config& config) {
  namespace fs = std::filesystem;
  if (config.disable_cache || config.cache_location != "global") return;
  for (const fs::path& path : {config.store, config.fleet_folder}) {
    if (!path.native().ends_with("/hone/hone.db") &&
        !path.native().ends_with("/hone/hone.db.shared"))
      continue;
    for (const fs::path& part : {path.parent_path(), path}) {
      std::error_code ignored;
      fs::permissions(part, fs::perms::group_all | fs::perms::others_all, fs::perm_options::remove,
                      ignored);
    }
  }
}

bool NamesFleet(const Config& config) {
  return !config.postgres.empty() || !config.fleet_folder.empty();
}

// The folder is used only once there are siblings.
Config WithSomeFleet(Config config) {
  if (!NamesFleet(config)) config.fleet_folder = SharedFolderOf(config.store);
  return config;
}

std::string NewToken() {
  std::random_device random("getentropy");
  return fmt::format("{:08x}{:08x}{:08x}{:08x}", random(), random(), random(), random());
}

}  // namespace

Core::Core(const Config& config, const Registry& registry, Log log,
           std::unique_ptr<storage::Store> store, std::unique_ptr<WorkerPool> workers,
           std::unique_ptr<Devices> devices, const Probed& probed, const Event& stopping)
    : has_own_fleet_(NamesFleet(config)),
      config_(WithSomeFleet(config)),
      log_(std::move(log)),
      stopping_(stopping),
      dashboard_token_(NewToken()),
      store_(std::move(store)),
      workers_(std::move(workers)),
      devices_(std::move(devices)),
      watch_(*workers_, probed),
      modules_(*store_, *workers_, devices_->cpu().environment().model() + CpuFeatures(),
               CompilersFor(config), config.compile_timeout),
      resources_{
          *workers_, modules_, *devices_, log_, config.trial_timeout, config.compile_timeout},
      inherited_(*store_, config.frozen),
      artifact_cache_(config_, *store_, log_),
      admin_(config_, *store_, inherited_, artifact_cache_),
      fleet_(config_, *store_, admin_, devices_->all(), log_),
      definitions_(config_, registry.definer(), resources_),
      checker_(config_, registry, definitions_, *devices_),
      catalog_(*store_),
      finder_(*store_, catalog_, inherited_, fleet_, resources_),
      jobs_(config.job_linger, fleet_),
      scheduler_(devices_->monitor(), {config.background_share}, config.max_queued_tunes,
                 config.max_user_tunes),
      checks_(*store_),
      borrowed_(checks_, scheduler_, resources_, counters_),
      builder_(config_, *store_, modules_, counters_),
      tune_parts_{*store_, catalog_, fleet_, resources_, counters_, log_},
      resolver_parts_{*store_, checker_, finder_, jobs_, borrowed_, builder_},
      lane_dispatcher_(config_, finder_, scheduler_, tune_parts_, stopping),
      lane_resolver_(resolver_parts_, lane_dispatcher_),
      lane_planner_(config_, checker_, finder_, lane_resolver_, resources_),
      residents_(config.max_resident_mib << 20),
      lane_runner_(config_, resources_, residents_),
      dispatcher_(config_, finder_, scheduler_, tune_parts_, stopping,
                  [this](CheckedQuery query, Caller caller) {
                    return PlacementMeasurer::Open(std::move(query), std::move(caller),
                                                   config_.max_execute_mib << 20, lane_planner_,
                                                   lane_runner_, resources_);
                  }),
      resolver_(resolver_parts_, dispatcher_),
      answer_cache_(resolver_, resolver_parts_, inherited_, counters_.by_operation),
      chooser_(resolver_parts_, checks_, dispatcher_, scheduler_, config.lease_timeout, stopping),
      explainer_(checker_, finder_, *store_, catalog_),
      advisor_(checker_, finder_, jobs_, dispatcher_, scheduler_, resources_,
               counters_.by_operation),
      profiles_(config),
      observer_(checker_, finder_, dispatcher_, profiles_),
      explorations_(checker_, finder_, jobs_, tune_parts_, profiles_),
      feed_(*store_),
      executor_(config_, *devices_, checker_, resolver_, lane_planner_, lane_runner_, observer_,
                counters_),
      merger_(executor_, checker_, config.max_merged_rows) {}

// The scheduler's tasks use parts that are destroyed before it, and the artifacts' sync holds the
// fleet's leases.
Core::~Core() {
  sibling_watch_ = {};
  scheduler_.Close();
  artifact_cache_.sync().Stop();
}

StatusOr<std::unique_ptr<Core>> Core::Start(const Config& config, const Registry& registry,
                                            const Monitor& monitor, const Log& log,
                                            const std::string& address, bool may_stand_in,
                                            const Event& stopping) {
  auto workers = std::make_unique<WorkerPool>(ConfinementOf(config), stopping);
  auto probing = std::async(std::launch::async, Probe, std::ref(*workers), true);
  CloseDefaultFolder(config);
  HONE_ASSIGN_OR_RETURN(auto store, OpenStoreOrStandIn(config, may_stand_in, address, log));
  if (store->VerdictCount() == 0 && !config.frozen && access("/dev/nvidiactl", F_OK) == 0)
    StartCompilers(*workers, CompilersFor(config));
  HONE_ASSIGN_OR_RETURN(const Probed probed, probing.get());
  v1::ListDevicesResponse listed = probed.devices;
  monitor.Amend(listed);
  HONE_ASSIGN_OR_RETURN(listed, ConfigureCards(std::move(listed), config));
  auto devices = std::make_unique<Devices>(std::move(listed), config, monitor, log, stopping);
  std::unique_ptr<Core> core(new Core(config, registry, log, std::move(store), std::move(workers),
                                      std::move(devices), probed, stopping));
  HONE_RETURN_IF_ERROR(core->KeepUpWithSiblings());
  core->sibling_watch_ = std::jthread(std::bind_front(&Core::WatchSiblings, core.get()));
  malloc_trim(0);  // Migrating a large store, or reading all of one, leaves much behind.
  return core;
}

Status Core::KeepUpWithSiblings() {
  HONE_RETURN_IF_ERROR(admin_.FollowPins());
  Status started;
  if (has_own_fleet_ || HasStandIns(config_)) {
    std::call_once(joined_, [&] {
      artifact_cache_.sync().Start();
      started = fleet_.Start();
    });
  }
  return started;
}

void Core::GatherVerdicts() {
  KeepUpWithSiblings().IgnoreError();  // The watch reports it.
  if (SharesOnlyWithStandIns(config_)) fleet_.CatchUp();
}

void Core::GatherArtifacts() {
  if (SharesOnlyWithStandIns(config_) && HasStandIns(config_)) artifact_cache_.sync().FetchAll();
}

void Core::WatchSiblings(const std::stop_token& stop) {
  const Seconds pause = config_.network_store.empty() ? kSiblingsSeenWithin : config_.fleet_poll;
  std::mutex mutex;
  std::unique_lock lock(mutex);
  std::condition_variable_any never;
  for (Status last; !never.wait_for(lock, stop, pause, [&] { return stop.stop_requested(); });) {
    const Status status = KeepUpWithSiblings();
    if (std::exchange(last, status) != status && !status.ok()) log_.Warn(MessageOf(status));
  }
}

void Core::Tidy() {
  workers_->RetireIdle(config_.worker_idle);
  jobs_.Tidy();
}

v1::GetStatsResponse Core::Stats(const User& viewer) const {
  v1::GetStatsResponse stats;
  stats.set_retunes(counters_.retunes);
  stats.set_queued(static_cast<int64_t>(scheduler_.Count()));
  stats.set_verdicts(store_->VerdictCount());
  stats.set_trials(counters_.trials);
  stats.set_compiles(modules_.compiles());
  stats.set_executions(counters_.executions);
  stats.set_launches(counters_.launches);
  stats.set_workers(workers_->census().All());
  stats.set_uptime_seconds(Seconds(Clock::now() - counters_.start).count());
  stats.set_pid(getpid());
  stats.set_store(store_->path());
  stats.set_store_error(store_->Problem());
  stats.set_store_bytes(store_->bytes());
  const storage::FolderArtifactStore::Usage usage = artifact_cache_.local().usage();
  stats.set_artifacts(usage.artifacts);
  stats.set_artifact_bytes(usage.bytes);
  stats.set_evicted(store_->evicted());
  stats.set_frozen(config_.frozen);
  stats.set_refusals(counters_.refusals);
  if (config_.confine == Confining::kOff) {
    stats.set_confinement_gap("source.confine is off");
  } else {
    for (const std::string& means : MeansOfConfinement()) stats.add_confinement(means);
    if (const std::string missing = MissingConfinement(); !missing.empty())
      stats.set_confinement_gap("this Linux has no " + missing);
  }
  if (config_.dashboard_port != 0 && viewer.role == Role::kAdmin) {
    stats.set_dashboard(
        fmt::format("http://127.0.0.1:{}/?token={}", config_.dashboard_port, dashboard_token_));
  }
  counters_.by_operation.Describe(stats);
  fleet_.Describe(stats);
  return stats;
}

v1::GetActivityResponse Core::Activity(const User& viewer) const {
  v1::GetActivityResponse activity;
  for (const v1::Device& device : devices_->all().devices()) {
    const DeviceState state = devices_->monitor().Read(device.id());
    v1::DeviceActivity& shown = *activity.add_devices();
    shown.set_id(device.id());
    shown.set_model(device.environment().model());
    shown.set_memory_bytes(device.memory_bytes());
    shown.set_throttled(state.throttled);
    if (state.busy) shown.set_busy(*state.busy);
    if (state.free_bytes) shown.set_free_bytes(*state.free_bytes);
  }
  scheduler_.Describe(viewer, activity);
  for (v1::TuneActivity& tune : *activity.mutable_tunes()) {
    if (tune.state() == "running" && devices_->turns().Awaited(tune.device()))
      tune.set_state("behind another daemon");
  }
  return activity;
}

}  // namespace hone::server
