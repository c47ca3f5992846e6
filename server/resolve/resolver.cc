#include "server/resolve/resolver.h"

#include <cmath>

#include "server/resolve/answer.h"
#include "tuning/family/offer.h"

namespace hone {
namespace {

constexpr int kMaxHints = 256;
constexpr size_t kRepeatableBytes = 80 << 20;  // Some 100,000 answers.

bool Covers(const VerdictPtr& verdict, v1::Level level) {
  if (!verdict) return false;
  const v1::Verdict head = verdict->Head();
  return head.has_pin() || (!head.incomplete() && head.level() >= level);
}

std::string DefinitionOf(const ProblemInstance& instance) {
  const auto& submission = instance.code().submission;
  return submission ? submission->definition_hash : "";
}

const char* WhoIsFrozen(const Config& daemons) {
  return daemons.frozen ? "the daemon is frozen" : "this client has set tuning.frozen";
}

// A job's prediction may not suit each of its ranks.
StatusOr<v1::Answer> GuessedAnswer(const CheckedQuery& query, const Prediction* prediction) {
  if (prediction != nullptr) {
    StatusOr<v1::Answer> answer = PredictedAnswer(query.instance, *prediction, query.constraints);
    if (answer.ok()) return answer;
  }
  return DefaultAnswer(query.instance, query.constraints);
}

StatusOr<TuneOptions> OptionsOf(const v1::TuneRequest& request, v1::Level level) {
  if (std::isnan(request.budget_seconds()) || request.budget_seconds() < 0 ||
      request.budget_evaluations() < 0)
    return BadInput("a budget is negative");
  if (!v1::Search_IsValid(request.search())) return BadInput("the search is unknown");
  TuneOptions options{.level = request.search() == v1::SEARCH_EXHAUSTIVE ? v1::LEVEL_FULL : level,
                      .search = request.search()};
  if (request.hints_size() > kMaxHints) return BadInput("there can be {} hints", kMaxHints);
  options.hints.assign(request.hints().begin(), request.hints().end());
  if (request.budget_seconds() > 0) options.budget.time = Seconds(request.budget_seconds());
  if (request.budget_evaluations() > 0) options.budget.evaluations = request.budget_evaluations();
  return options;
}

}  // namespace

Resolver::Resolver(const Config& config, const Registry& registry, Store& store,
                   const InheritedVerdicts& inherited, Fleet& fleet,
                   const ComputeResources& resources, Counters& counters, const Log& log,
                   const Event& stopping, Placer placer)
    : config_(config),
      registry_(registry),
      inherited_(inherited),
      placer_(std::move(placer)),
      level_(config.level != v1::LEVEL_UNSPECIFIED ? config.level : v1::LEVEL_BALANCED),
      stopping_(stopping),
      definitions_(config, registry.definer(), resources),
      catalog_(store),
      jobs_(config.job_linger, fleet),
      checks_(store),
      parts_{store, catalog_, fleet, resources, counters, log},
      repeatable_(kRepeatableBytes),
      scheduler_(resources.devices.monitor(), {config.background_share}, config.max_queued_tunes,
                 config.max_user_tunes) {}

StatusOr<v1::Answer> Resolver::Tune(const v1::TuneRequest& request, const Caller& caller) {
  HONE_ASSIGN_OR_RETURN(CheckedQuery query, Check(request.query(), caller.user));
  HONE_ASSIGN_OR_RETURN(const TuneOptions options, OptionsOf(request, query.level));
  query.level = options.level;
  const ProblemInstance& instance = query.instance;
  if (instance.empty()) return Answer(query, {nullptr, v1::SOURCE_DEFAULT});

  if (request.force()) HONE_RETURN_IF_ERROR(CheckForce(query));
  const VerdictPtr before = Exact(instance);  // Read first, so that any later one counts as new.
  const bool known = !request.force() && SufficesWithFleet(query);
  Count(query, known);
  if (!known) HONE_RETURN_IF_ERROR(MayMeasure(query));
  // Another caller's tune may be of a lower level, or be cut short; then ours follows it.
  for (bool done = known; !done;) {
    DaemonTune::Order order = OrderFor(query, caller.name());
    order.options = options;
    order.force = request.force();
    if (!order.force)
      order.needless = [=, this] {
        return Exact(instance) != before && Covers(Exact(instance), options.level);
      };
    bool began = false;
    HONE_RETURN_IF_ERROR(
        scheduler_.Wait(TaskFor(query.device, std::move(order)), false, caller, began));
    const bool hurried = options.budget.time || options.budget.evaluations;
    done = Exact(instance) && (began || hurried || Covers(Exact(instance), options.level));
  }

  // Another caller's verdict may be on its way to the disk.
  if (const auto stored = parts_.store.FindVerdict(instance.key().id());
      stored && !stored->unsaved_reason.empty() && parts_.store.Problem().empty())
    parts_.store.Flush();
  const Resolution latest{Exact(instance), known ? v1::SOURCE_CACHE : v1::SOURCE_TUNED};
  HONE_ASSIGN_OR_RETURN(const Resolution held, jobs_.Hold(query.job, instance.key().id(), latest));
  const bool held_is_exact = held.source == v1::SOURCE_CACHE && held.verdict != latest.verdict;
  const Resolution& resolution = held_is_exact && !request.force() ? held : latest;
  HONE_RETURN_IF_ERROR(CheckInherited(query, resolution, caller));
  return Answer(query, resolution);
}

StatusOr<v1::Answer> Resolver::Resolve(const CheckedQuery& query, v1::OnMiss on_miss,
                                       const Caller& caller) {
  if (!v1::OnMiss_IsValid(on_miss)) return BadInput("on_miss is unknown");
  const ProblemInstance& instance = query.instance;
  if (instance.empty()) return Answer(query, {nullptr, v1::SOURCE_DEFAULT});
  if (const std::optional<Resolution> held = jobs_.Held(query.job, instance.key().id())) {
    Count(query, true);
    return AnswerIfPassed(query, *held, on_miss, caller);
  }
  std::optional<Resolution> found = Find(query);
  const bool hurried = on_miss == v1::ON_MISS_BACKGROUND || on_miss == v1::ON_MISS_PREDICT;
  if (!found && !hurried) found = FindInJob(query);
  if (!found && !hurried && parts_.fleet.ReadThrough(instance.key().id())) found = Find(query);
  Count(query, found.has_value());
  if (found) return AnswerIfPassed(query, *found, on_miss, caller);

  if (on_miss == v1::ON_MISS_FAIL) {
    return Error(Code::kNotFound, "{}: no answer is stored for {}; tune it first", instance.label(),
                 instance.environment().model());
  }
  if (on_miss == v1::ON_MISS_PREDICT) return Answer(query, Guess(query));
  const Status allowed = MayMeasure(query);
  if (!hurried) return allowed.ok() ? TuneForBucket(query, caller) : allowed;
  // With a full queue the guess still serves, and a later request queues the tune.
  if (allowed.ok()) {
    scheduler_.Enqueue(TaskFor(query, caller), true, Scheduler::Urgency::kBackground).IgnoreError();
  }
  HONE_ASSIGN_OR_RETURN(v1::Answer answer, HoldAndAnswer(query, Guess(query)));
  answer.set_skipped_reason(MessageOf(allowed));
  return answer;
}

StatusOr<v1::Answer> Resolver::Known(const CheckedQuery& query) const {
  const std::optional<Resolution> found = Find(query);
  if (!found) return absl::NotFoundError("no answer is stored");
  return AnswerFromResolution(query.instance, *found, found->verdict->Head(), query.constraints);
}

void Resolver::ShareWithJob(const CheckedQuery& query, bool exact) {
  const std::string bucket = exact ? "" : BucketOf(query.instance, query.level);
  if (const std::optional<Resolution> found = Find(query))
    jobs_.Agreed(query.job, bucket.empty() ? query.instance.key().id() : bucket, *found);
}

StatusOr<std::string> Resolver::ResolveToBytes(const v1::ResolveRequest& request,
                                               const Caller& caller) {
  std::string asked = caller.user.name + '\n';
  request.AppendToString(&asked);
  const JobId job{caller.user.Scoped(request.query().job())};
  const int64_t inherited_changes = inherited_.changes();
  {
    const std::lock_guard lock(repeatable_mutex_);
    const Repeatable* before = repeatable_.Find(asked);
    if (before != nullptr && before->inherited_changes == inherited_changes &&
        Answering(job, before->verdict->id()) == before->verdict) {
      before->verdict->Touch();
      parts_.counters.by_operation.Add(before->counted);
      return before->verdict->Unpack(before->answer, before->answer_size);
    }
  }
  HONE_ASSIGN_OR_RETURN(CheckedQuery query, Check(request.query(), caller.user));
  Statistics::Sums sums;
  query.counted = &sums;
  VerdictPtr verdict =
      job.empty() ? Exact(query.instance) : Answering(job, query.instance.key().id());
  HONE_ASSIGN_OR_RETURN(const v1::Answer answer, Resolve(query, request.on_miss(), caller));
  std::string bytes = answer.SerializeAsString();
  const bool exact = answer.source() == v1::SOURCE_CACHE || answer.source() == v1::SOURCE_PINNED;
  if (exact && answer.saved() && !answer.provisional() && verdict &&
      verdict->revision() == answer.revision()) {
    sums.hits = 1;
    const Statistics::Entry counted = parts_.counters.by_operation.Prepare(query.instance, sums);
    std::string packed = verdict->Pack(bytes);
    const size_t cost = asked.capacity() + packed.size() + 320;
    const std::lock_guard lock(repeatable_mutex_);
    repeatable_.Put(
        std::move(asked),
        {std::move(verdict), inherited_changes, std::move(packed), bytes.size(), counted}, cost);
  }
  return bytes;
}

void Resolver::ForgetAnswers() {
  const std::lock_guard lock(repeatable_mutex_);
  repeatable_ = LruCache<Repeatable>(kRepeatableBytes);
}

// The verdict that a request for the key would get, short of looking in its bucket.
VerdictPtr Resolver::Answering(const JobId& job, const std::string& key) {
  return job.empty() ? parts_.store.Latest(key)
                     : jobs_.Held(job, key).value_or(Resolution()).verdict;
}

// An old pin comes before whatever has been measured since, here or elsewhere.
VerdictPtr Resolver::Exact(const ProblemInstance& instance) const {
  VerdictPtr own = parts_.store.Latest(instance.key().id());
  if (own && own->pinned()) return own;
  VerdictPtr inherited = inherited_.Find(instance.key(), DefinitionOf(instance));
  return inherited && (!own || inherited->pinned()) ? inherited : own;
}

std::optional<Resolution> Resolver::Find(const CheckedQuery& query) const {
  if (VerdictPtr verdict = Exact(query.instance))
    return Resolution{std::move(verdict), v1::SOURCE_CACHE};
  const auto serves = [&](const VerdictPtr& verdict) {
    return AnswerFromRecord(query.instance, *verdict, verdict->Head(), query.constraints).ok();
  };
  for (VerdictPtr& verdict : catalog_.InBucket(query.instance, query.level)) {
    if (serves(verdict)) return Resolution{std::move(verdict), v1::SOURCE_BUCKET};
  }
  for (const uint64_t setting : inherited_.EarlierSettings(query.instance.key())) {
    for (VerdictPtr& verdict : catalog_.InBucket(query.instance, query.level, setting)) {
      if (inherited_.IsOf(*verdict, DefinitionOf(query.instance)) && serves(verdict))
        return Resolution{std::move(verdict), v1::SOURCE_BUCKET};
    }
  }
  if (!query.accepts_stale) return std::nullopt;
  for (VerdictPtr& verdict : catalog_.Stale(query.instance, query.level)) {
    if (serves(verdict)) return Resolution{std::move(verdict), v1::SOURCE_STALE};
  }
  return std::nullopt;
}

// What another of the job's nodes has, and the store lacks.
std::optional<Resolution> Resolver::FindInJob(const CheckedQuery& query) {
  const ProblemInstance& instance = query.instance;
  if (!query.job.spans_nodes()) return std::nullopt;
  if (std::optional<Resolution> held = jobs_.Agreed(query.job, instance.key().id())) return held;
  const std::string bucket = BucketOf(instance, query.level);
  std::optional<Resolution> near = bucket.empty() ? std::nullopt : jobs_.Agreed(query.job, bucket);
  if (!near || !AnswerFromVerdict(instance, near->verdict->Whole(), query.constraints).ok())
    return std::nullopt;
  near->source = near->verdict->id() == instance.key().id() ? v1::SOURCE_CACHE : v1::SOURCE_BUCKET;
  return near;
}

// What is predicted needs no compiler. On a GPU, the rule for any size is the default. A submitted
// kernel is never predicted, since it has not passed at these sizes.
Resolution Resolver::Guess(const CheckedQuery& query) const {
  const ProblemInstance& instance = query.instance;
  if (instance.code().submission) return {nullptr, v1::SOURCE_DEFAULT};
  const auto predicted = [](Prediction prediction) -> Resolution {
    return {nullptr, v1::SOURCE_PREDICTED, std::make_shared<Prediction>(std::move(prediction))};
  };
  for (Prediction& prediction : catalog_.Predictions(instance)) {
    const StatusOr<v1::Answer> answer = PredictedAnswer(instance, prediction, query.constraints);
    if (answer.ok() &&
        parts_.resources.modules.Has(answer->plan(), ModuleCache::TargetOf(instance)))
      return predicted(std::move(prediction));
  }
  if (instance.environment().kind() != v1::DEVICE_KIND_GPU) {
    const v1::StrategyKind kind =
        KindBySize(instance.cost(), instance.environment(), instance.Rows() > 0);
    const StatusOr<v1::Answer> answer =
        DefaultAnswer(instance, query.constraints,
                      [&](const v1::Strategy& guess) { return guess.kind() == kind; });
    if (answer.ok()) return predicted({std::make_shared<v1::Strategy>(answer->strategy()), "rule"});
  }
  return {nullptr, v1::SOURCE_DEFAULT};
}

Status Resolver::MayMeasure(const CheckedQuery& query) const {
  const std::string& label = query.instance.label();
  if (query.frozen)
    return Error(Code::kNotFound, "{}: no answer is stored, and {}", label, WhoIsFrozen(config_));
  if (query.user.role >= Role::kTune) return OkStatus();
  return Error(Code::kPermissionDenied, "{}: no answer is stored, and {} has only the role read",
               label, query.user.name);
}

Status Resolver::CheckForce(const CheckedQuery& query) const {
  const VerdictPtr verdict = Exact(query.instance);
  if (!query.frozen && !(verdict && verdict->pinned())) return OkStatus();
  return Error(Code::kFailedPrecondition, "{} cannot be measured again: {}", query.instance.label(),
               query.frozen ? WhoIsFrozen(config_) : "it is pinned; unpin it first");
}

// Whether a Tune would have nothing to add to the stored verdict.
bool Resolver::Suffices(const CheckedQuery& query) const {
  const VerdictPtr verdict = Exact(query.instance);
  if (verdict && (verdict->pinned() || !MayMeasure(query).ok())) return true;
  if (!Covers(verdict, query.level)) return false;
  // A client that is short of memory is as short at its next start, and would measure at each.
  const v1::Verdict head = verdict->Head();
  const bool constrained = head.constrained() && head.key().measured_by() != kMeasuredByClient;
  if (!constrained && !WorthRetuning(head)) return true;
  const Devices& devices = parts_.resources.devices;
  if (!devices.CheckTunable(query.device.id()).ok()) return true;
  return !constrained && devices.monitor().Read(query.device.id()).busy == true;
}

bool Resolver::SufficesWithFleet(const CheckedQuery& query) const {
  return Suffices(query) ||
         (parts_.fleet.ReadThrough(query.instance.key().id()) && Suffices(query));
}

void Resolver::Count(const CheckedQuery& query, bool hit) const {
  if (query.trial) return;
  parts_.counters.by_operation.Add(query.instance, {.hits = hit ? 1 : 0, .misses = hit ? 0 : 1});
}

DaemonTune::Order Resolver::OrderFor(const CheckedQuery& query, std::string requested_by) {
  return {.instance = query.instance,
          .options = {.level = query.level},
          .requested_by = std::move(requested_by),
          .user = query.user,
          .asked = query.asked,
          .any_card = query.any_card};
}

Scheduler::Task Resolver::TaskFor(const CheckedQuery& query, const Caller& caller, bool exact,
                                  const Budget& budget) {
  DaemonTune::Order order = OrderFor(query, caller.name());
  order.options.budget = budget;
  order.needless = [this, exact, instance = query.instance, device = &query.device,
                    constraints = query.constraints, level = query.level] {
    return exact ? Exact(instance) != nullptr
                 : Find({instance, *device, constraints, instance.problem(), {}, level, {}})
                       .has_value();
  };
  return TaskFor(query.device, std::move(order));
}

StatusOr<v1::Answer> Resolver::TuneForBucket(const CheckedQuery& query, const Caller& caller) {
  // Nothing that a neighbour's tune ranks may be eligible here; then this problem gets its own.
  for (bool any_in_bucket = true;; any_in_bucket = false) {
    bool began = false;
    const Status status = scheduler_.Wait(TaskFor(query, caller), any_in_bucket, caller, began);
    if (std::optional<Resolution> found = Find(query)) {
      if (found->source == v1::SOURCE_CACHE) found->source = v1::SOURCE_TUNED;
      return AnswerIfPassed(query, *found, v1::ON_MISS_WAIT, caller);
    }
    if (absl::IsCancelled(status) || status == Stopping()) return status;
    if (status.ok() || (any_in_bucket && !began)) continue;
    if (!absl::IsResourceExhausted(status)) return status;
    HONE_ASSIGN_OR_RETURN(v1::Answer answer, HoldAndAnswer(query, {nullptr, v1::SOURCE_DEFAULT}));
    answer.set_constrained(true);
    answer.set_skipped_reason(MessageOf(status));
    return answer;
  }
}

Scheduler::Task Resolver::TaskFor(const v1::Device& device, DaemonTune::Order order) {
  Scheduler::Task task{.key = order.instance.key().id(),
                       .bucket = BucketOf(order.instance, order.options.level),
                       .devices = parts_.resources.devices.EqualTo(device),
                       .client = order.requested_by,
                       .work = {},
                       .then = [this, instance = order.instance, asked = order.asked,
                                &device] { RetuneIfProvisional(instance, asked, device); },
                       .label = order.instance.label(),
                       .owner = order.instance.key().owner(),
                       .user = order.user};
  if (order.any_card) {
    const auto& preferred = parts_.resources.devices.all().preferred();
    std::ranges::copy_if(
        task.devices, std::back_inserter(task.stand_ins),
        [&](const std::string& id) { return std::ranges::count(preferred, id) > 0; });
  }
  if (device.environment().kind() == v1::DEVICE_KIND_MACHINE && !order.lease) {
    const CheckedQuery query{.instance = order.instance,
                             .device = device,
                             .constraints = v1::Constraints::default_instance(),
                             .asked = v1::Problem::default_instance(),
                             .job = {},
                             .level = order.options.level,
                             .user = order.user,
                             .trial = true};
    const Caller caller{.name = [name = order.requested_by] { return name; },
                        .has_left = [this] { return stopping_.IsSet(); },
                        .on_progress = {},
                        .user = order.user};
    order.new_measurer = [=, this] { return placer_(query, caller); };
  }
  task.work =
      std::bind_front(&DaemonTune::Run, std::make_shared<DaemonTune>(std::move(order), parts_));
  return task;
}

StatusOr<v1::Answer> Resolver::HoldAndAnswer(const CheckedQuery& query,
                                             const Resolution& resolution) {
  HONE_ASSIGN_OR_RETURN(const Resolution held,
                        jobs_.Hold(query.job, query.instance.key().id(), resolution));
  return Answer(query, held);
}

StatusOr<v1::Answer> Resolver::Answer(const CheckedQuery& query, const Resolution& resolution) {
  const ProblemInstance& instance = query.instance;
  const v1::Verdict head = resolution.verdict ? resolution.verdict->Head() : v1::Verdict();
  HONE_ASSIGN_OR_RETURN(v1::Answer answer,
                        resolution.verdict
                            ? AnswerFromResolution(instance, resolution, head, query.constraints)
                            : GuessedAnswer(query, resolution.prediction.get()));
  if (resolution.source == v1::SOURCE_BUCKET)
    answer = Refitted(std::move(answer), instance, *resolution.verdict, query.constraints);
  HONE_RETURN_IF_ERROR(
      parts_.resources.modules.Complete(*answer.mutable_plan(), ModuleCache::TargetOf(instance)));
  answer.mutable_plan()->set_checked(config_.optimization_level == Optimization::kDebug);
  answer.set_max_error(query.max_error);
  if (!resolution.verdict) return answer;

  answer.set_source(resolution.source);
  resolution.verdict->Touch();
  if (head.has_pin() && resolution.exact()) answer.set_source(v1::SOURCE_PINNED);
  const StoredVerdict latest =
      parts_.store.FindVerdict(resolution.verdict->id())
          .value_or(StoredVerdict{nullptr, "it has been forgotten, or is another node's"});
  answer.set_saved(latest.unsaved_reason.empty());
  answer.set_unsaved_reason(latest.unsaved_reason);
  // One that was disturbed before the daemon started is found here.
  if (resolution.source == v1::SOURCE_CACHE && WorthRetuning(head) && !query.frozen)
    RetuneIfProvisional(instance, query.asked, query.device);

  if (query.trial) return answer;
  const bool spared = resolution.source != v1::SOURCE_TUNED && !query.executes;
  const Statistics::Sums sums = Statistics::Of(answer, head, spared);
  parts_.counters.by_operation.Add(instance, sums);
  if (query.counted != nullptr) *query.counted = sums;
  return answer;
}

}  // namespace hone
