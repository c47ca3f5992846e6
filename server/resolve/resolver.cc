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

std::string DefinitionOf(const Subject& subject) {
  const auto& submission = subject.code().submission;
  return submission ? submission->definition_hash : "";
}

const char* WhoIsFrozen(const Config& daemons) {
  return daemons.frozen ? "the daemon is frozen" : "this client has set tuning.frozen";
}

// A job's prediction may not suit each of its ranks.
StatusOr<v1::Answer> GuessedAnswer(const Question& question, const Prediction* prediction) {
  if (prediction != nullptr) {
    StatusOr<v1::Answer> answer =
        PredictedAnswer(question.subject, *prediction, question.constraints);
    if (answer.ok()) return answer;
  }
  return DefaultAnswer(question.subject, question.constraints);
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
                   const Heritage& heritage, Fleet& fleet, const Machinery& machinery,
                   Counters& counters, const Log& log, const Event& stopping, Placer placer)
    : config_(config),
      registry_(registry),
      heritage_(heritage),
      placer_(std::move(placer)),
      level_(config.level != v1::LEVEL_UNSPECIFIED ? config.level : v1::LEVEL_BALANCED),
      stopping_(stopping),
      definitions_(config, registry.definer(), machinery),
      catalog_(store),
      jobs_(config.job_linger, fleet),
      passes_(store),
      parts_{store, catalog_, fleet, machinery, counters, log},
      repeatable_(kRepeatableBytes),
      scheduler_(machinery.devices.monitor(), {config.background_share}, config.max_queued_tunes,
                 config.max_user_tunes) {}

StatusOr<v1::Answer> Resolver::Tune(const v1::TuneRequest& request, const Caller& caller) {
  HONE_ASSIGN_OR_RETURN(Question question, Check(request.query(), caller.user));
  HONE_ASSIGN_OR_RETURN(const TuneOptions options, OptionsOf(request, question.level));
  question.level = options.level;
  const Subject& subject = question.subject;
  if (subject.empty()) return Answer(question, {nullptr, v1::SOURCE_DEFAULT});

  if (request.force()) HONE_RETURN_IF_ERROR(CheckForce(question));
  const VerdictPtr before = Exact(subject);  // Read first, so that any later one counts as new.
  const bool known = !request.force() && SufficesWithFleet(question);
  Count(question, known);
  if (!known) HONE_RETURN_IF_ERROR(MayMeasure(question));
  // Another caller's tune may be of a lower level, or be cut short; then ours follows it.
  for (bool done = known; !done;) {
    DaemonTune::Order order = OrderFor(question, caller.name());
    order.options = options;
    order.force = request.force();
    if (!order.force)
      order.needless = [=, this] {
        return Exact(subject) != before && Covers(Exact(subject), options.level);
      };
    bool began = false;
    HONE_RETURN_IF_ERROR(
        scheduler_.Wait(TaskFor(question.device, std::move(order)), false, caller, began));
    const bool hurried = options.budget.time || options.budget.evaluations;
    done = Exact(subject) && (began || hurried || Covers(Exact(subject), options.level));
  }

  // Another caller's verdict may be on its way to the disk.
  if (const auto stored = parts_.store.FindVerdict(subject.key().id());
      stored && !stored->unsaved_reason.empty() && parts_.store.Problem().empty())
    parts_.store.Flush();
  const Basis latest{Exact(subject), known ? v1::SOURCE_CACHE : v1::SOURCE_TUNED};
  HONE_ASSIGN_OR_RETURN(const Basis held, jobs_.Hold(question.job, subject.key().id(), latest));
  const bool held_is_exact = held.source == v1::SOURCE_CACHE && held.verdict != latest.verdict;
  const Basis& basis = held_is_exact && !request.force() ? held : latest;
  HONE_RETURN_IF_ERROR(CheckInherited(question, basis, caller));
  return Answer(question, basis);
}

StatusOr<v1::Answer> Resolver::Resolve(const Question& question, v1::OnMiss on_miss,
                                       const Caller& caller) {
  if (!v1::OnMiss_IsValid(on_miss)) return BadInput("on_miss is unknown");
  const Subject& subject = question.subject;
  if (subject.empty()) return Answer(question, {nullptr, v1::SOURCE_DEFAULT});
  if (const std::optional<Basis> held = jobs_.Held(question.job, subject.key().id())) {
    Count(question, true);
    return AnswerIfPassed(question, *held, on_miss, caller);
  }
  std::optional<Basis> found = Find(question);
  const bool hurried = on_miss == v1::ON_MISS_BACKGROUND || on_miss == v1::ON_MISS_PREDICT;
  if (!found && !hurried) found = FindInJob(question);
  if (!found && !hurried && parts_.fleet.ReadThrough(subject.key().id())) found = Find(question);
  Count(question, found.has_value());
  if (found) return AnswerIfPassed(question, *found, on_miss, caller);

  if (on_miss == v1::ON_MISS_FAIL) {
    return Error(Code::kNotFound, "{}: no answer is stored for {}; tune it first", subject.label(),
                 subject.environment().model());
  }
  if (on_miss == v1::ON_MISS_PREDICT) return Answer(question, Guess(question));
  const Status allowed = MayMeasure(question);
  if (!hurried) return allowed.ok() ? TuneForBucket(question, caller) : allowed;
  // With a full queue the guess still serves, and a later request queues the tune.
  if (allowed.ok()) {
    scheduler_.Leave(TaskFor(question, caller), true, Scheduler::Urgency::kBackground)
        .IgnoreError();
  }
  HONE_ASSIGN_OR_RETURN(v1::Answer answer, HoldAndAnswer(question, Guess(question)));
  answer.set_skipped_reason(MessageOf(allowed));
  return answer;
}

StatusOr<v1::Answer> Resolver::Known(const Question& question) const {
  const std::optional<Basis> found = Find(question);
  if (!found) return absl::NotFoundError("no answer is stored");
  return AnswerFromBasis(question.subject, *found, found->verdict->Head(), question.constraints);
}

void Resolver::ShareWithJob(const Question& question, bool exact) {
  const std::string bucket = exact ? "" : BucketOf(question.subject, question.level);
  if (const std::optional<Basis> found = Find(question))
    jobs_.Agreed(question.job, bucket.empty() ? question.subject.key().id() : bucket, *found);
}

StatusOr<std::string> Resolver::ResolveToBytes(const v1::ResolveRequest& request,
                                               const Caller& caller) {
  std::string asked = caller.user.name + '\n';
  request.AppendToString(&asked);
  const JobId job{caller.user.Scoped(request.query().job())};
  const int64_t heritage_changes = heritage_.changes();
  {
    const std::lock_guard lock(repeatable_mutex_);
    const Repeatable* before = repeatable_.Find(asked);
    if (before != nullptr && before->heritage_changes == heritage_changes &&
        Answering(job, before->verdict->id()) == before->verdict) {
      before->verdict->Touch();
      parts_.counters.by_operation.Add(before->counted);
      return before->verdict->Unpack(before->answer, before->answer_size);
    }
  }
  HONE_ASSIGN_OR_RETURN(Question question, Check(request.query(), caller.user));
  Statistics::Sums sums;
  question.counted = &sums;
  VerdictPtr verdict =
      job.empty() ? Exact(question.subject) : Answering(job, question.subject.key().id());
  HONE_ASSIGN_OR_RETURN(const v1::Answer answer, Resolve(question, request.on_miss(), caller));
  std::string bytes = answer.SerializeAsString();
  const bool exact = answer.source() == v1::SOURCE_CACHE || answer.source() == v1::SOURCE_PINNED;
  if (exact && answer.saved() && !answer.provisional() && verdict &&
      verdict->revision() == answer.revision()) {
    sums.hits = 1;
    const Statistics::Entry counted = parts_.counters.by_operation.Prepare(question.subject, sums);
    std::string packed = verdict->Pack(bytes);
    const size_t cost = asked.capacity() + packed.size() + 320;
    const std::lock_guard lock(repeatable_mutex_);
    repeatable_.Put(
        std::move(asked),
        {std::move(verdict), heritage_changes, std::move(packed), bytes.size(), counted}, cost);
  }
  return bytes;
}

void Resolver::ForgetAnswers() {
  const std::lock_guard lock(repeatable_mutex_);
  repeatable_ = LruCache<Repeatable>(kRepeatableBytes);
}

// The verdict that a request for the key would get, short of looking in its bucket.
VerdictPtr Resolver::Answering(const JobId& job, const std::string& key) {
  return job.empty() ? parts_.store.Latest(key) : jobs_.Held(job, key).value_or(Basis()).verdict;
}

// An old pin comes before whatever has been measured since, here or elsewhere.
VerdictPtr Resolver::Exact(const Subject& subject) const {
  VerdictPtr own = parts_.store.Latest(subject.key().id());
  if (own && own->pinned()) return own;
  VerdictPtr inherited = heritage_.Find(subject.key(), DefinitionOf(subject));
  return inherited && (!own || inherited->pinned()) ? inherited : own;
}

std::optional<Basis> Resolver::Find(const Question& question) const {
  if (VerdictPtr verdict = Exact(question.subject))
    return Basis{std::move(verdict), v1::SOURCE_CACHE};
  const auto serves = [&](const VerdictPtr& verdict) {
    return AnswerFromRecord(question.subject, *verdict, verdict->Head(), question.constraints).ok();
  };
  for (VerdictPtr& verdict : catalog_.InBucket(question.subject, question.level)) {
    if (serves(verdict)) return Basis{std::move(verdict), v1::SOURCE_BUCKET};
  }
  for (const uint64_t setting : heritage_.EarlierSettings(question.subject.key())) {
    for (VerdictPtr& verdict : catalog_.InBucket(question.subject, question.level, setting)) {
      if (heritage_.IsOf(*verdict, DefinitionOf(question.subject)) && serves(verdict))
        return Basis{std::move(verdict), v1::SOURCE_BUCKET};
    }
  }
  if (!question.accepts_stale) return std::nullopt;
  for (VerdictPtr& verdict : catalog_.Stale(question.subject, question.level)) {
    if (serves(verdict)) return Basis{std::move(verdict), v1::SOURCE_STALE};
  }
  return std::nullopt;
}

// What another of the job's nodes has, and the store lacks.
std::optional<Basis> Resolver::FindInJob(const Question& question) {
  const Subject& subject = question.subject;
  if (!question.job.spans_nodes()) return std::nullopt;
  if (std::optional<Basis> held = jobs_.Agreed(question.job, subject.key().id())) return held;
  const std::string bucket = BucketOf(subject, question.level);
  std::optional<Basis> near = bucket.empty() ? std::nullopt : jobs_.Agreed(question.job, bucket);
  if (!near || !AnswerFromVerdict(subject, near->verdict->Whole(), question.constraints).ok())
    return std::nullopt;
  near->source = near->verdict->id() == subject.key().id() ? v1::SOURCE_CACHE : v1::SOURCE_BUCKET;
  return near;
}

// What is predicted needs no compiler. On a GPU, the rule for any size is the default. A submitted
// kernel is never predicted, since it has not passed at these sizes.
Basis Resolver::Guess(const Question& question) const {
  const Subject& subject = question.subject;
  if (subject.code().submission) return {nullptr, v1::SOURCE_DEFAULT};
  const auto predicted = [](Prediction prediction) -> Basis {
    return {nullptr, v1::SOURCE_PREDICTED, std::make_shared<Prediction>(std::move(prediction))};
  };
  for (Prediction& prediction : catalog_.Predictions(subject)) {
    const StatusOr<v1::Answer> answer = PredictedAnswer(subject, prediction, question.constraints);
    if (answer.ok() && parts_.machinery.modules.Has(answer->plan(), ModuleCache::TargetOf(subject)))
      return predicted(std::move(prediction));
  }
  if (subject.environment().kind() != v1::DEVICE_KIND_GPU) {
    const v1::StrategyKind kind =
        KindBySize(subject.cost(), subject.environment(), subject.Rows() > 0);
    const StatusOr<v1::Answer> answer =
        DefaultAnswer(subject, question.constraints,
                      [&](const v1::Strategy& guess) { return guess.kind() == kind; });
    if (answer.ok()) return predicted({std::make_shared<v1::Strategy>(answer->strategy()), "rule"});
  }
  return {nullptr, v1::SOURCE_DEFAULT};
}

Status Resolver::MayMeasure(const Question& question) const {
  const std::string& label = question.subject.label();
  if (question.frozen)
    return Error(Code::kNotFound, "{}: no answer is stored, and {}", label, WhoIsFrozen(config_));
  if (question.user.role >= Role::kTune) return OkStatus();
  return Error(Code::kPermissionDenied, "{}: no answer is stored, and {} has only the role read",
               label, question.user.name);
}

Status Resolver::CheckForce(const Question& question) const {
  const VerdictPtr verdict = Exact(question.subject);
  if (!question.frozen && !(verdict && verdict->pinned())) return OkStatus();
  return Error(Code::kFailedPrecondition, "{} cannot be measured again: {}",
               question.subject.label(),
               question.frozen ? WhoIsFrozen(config_) : "it is pinned; unpin it first");
}

// Whether a Tune would have nothing to add to the stored verdict.
bool Resolver::Suffices(const Question& question) const {
  const VerdictPtr verdict = Exact(question.subject);
  if (verdict && (verdict->pinned() || !MayMeasure(question).ok())) return true;
  if (!Covers(verdict, question.level)) return false;
  // A client that is short of memory is as short at its next start, and would measure at each.
  const v1::Verdict head = verdict->Head();
  const bool constrained = head.constrained() && head.key().measured_by() != kMeasuredByClient;
  if (!constrained && !WorthRetuning(head)) return true;
  const Devices& devices = parts_.machinery.devices;
  if (!devices.CheckTunable(question.device.id()).ok()) return true;
  return !constrained && devices.monitor().Read(question.device.id()).busy == true;
}

bool Resolver::SufficesWithFleet(const Question& question) const {
  return Suffices(question) ||
         (parts_.fleet.ReadThrough(question.subject.key().id()) && Suffices(question));
}

void Resolver::Count(const Question& question, bool hit) const {
  if (question.trial) return;
  parts_.counters.by_operation.Add(question.subject, {.hits = hit ? 1 : 0, .misses = hit ? 0 : 1});
}

DaemonTune::Order Resolver::OrderFor(const Question& question, std::string requested_by) {
  return {.subject = question.subject,
          .options = {.level = question.level},
          .requested_by = std::move(requested_by),
          .user = question.user,
          .asked = question.asked,
          .any_card = question.any_card};
}

Scheduler::Task Resolver::TaskFor(const Question& question, const Caller& caller, bool exact,
                                  const Budget& budget) {
  DaemonTune::Order order = OrderFor(question, caller.name());
  order.options.budget = budget;
  order.needless = [this, exact, subject = question.subject, device = &question.device,
                    constraints = question.constraints, level = question.level] {
    return exact ? Exact(subject) != nullptr
                 : Find({subject, *device, constraints, subject.problem(), {}, level, {}})
                       .has_value();
  };
  return TaskFor(question.device, std::move(order));
}

StatusOr<v1::Answer> Resolver::TuneForBucket(const Question& question, const Caller& caller) {
  // Nothing that a neighbour's tune ranks may be eligible here; then this problem gets its own.
  for (bool any_in_bucket = true;; any_in_bucket = false) {
    bool began = false;
    const Status status = scheduler_.Wait(TaskFor(question, caller), any_in_bucket, caller, began);
    if (std::optional<Basis> found = Find(question)) {
      if (found->source == v1::SOURCE_CACHE) found->source = v1::SOURCE_TUNED;
      return AnswerIfPassed(question, *found, v1::ON_MISS_WAIT, caller);
    }
    if (absl::IsCancelled(status) || status == Stopping()) return status;
    if (status.ok() || (any_in_bucket && !began)) continue;
    if (!absl::IsResourceExhausted(status)) return status;
    HONE_ASSIGN_OR_RETURN(v1::Answer answer,
                          HoldAndAnswer(question, {nullptr, v1::SOURCE_DEFAULT}));
    answer.set_constrained(true);
    answer.set_skipped_reason(MessageOf(status));
    return answer;
  }
}

Scheduler::Task Resolver::TaskFor(const v1::Device& device, DaemonTune::Order order) {
  Scheduler::Task task{.key = order.subject.key().id(),
                       .bucket = BucketOf(order.subject, order.options.level),
                       .devices = parts_.machinery.devices.EqualTo(device),
                       .client = order.requested_by,
                       .work = {},
                       .then = [this, subject = order.subject, asked = order.asked,
                                &device] { RetuneIfProvisional(subject, asked, device); },
                       .label = order.subject.label(),
                       .owner = order.subject.key().owner(),
                       .user = order.user};
  if (order.any_card) {
    const auto& preferred = parts_.machinery.devices.all().preferred();
    std::ranges::copy_if(
        task.devices, std::back_inserter(task.stand_ins),
        [&](const std::string& id) { return std::ranges::count(preferred, id) > 0; });
  }
  if (device.environment().kind() == v1::DEVICE_KIND_MACHINE && !order.lease) {
    const Question question{.subject = order.subject,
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
    order.new_measurer = [=, this] { return placer_(question, caller); };
  }
  task.work =
      std::bind_front(&DaemonTune::Run, std::make_shared<DaemonTune>(std::move(order), parts_));
  return task;
}

StatusOr<v1::Answer> Resolver::HoldAndAnswer(const Question& question, const Basis& basis) {
  HONE_ASSIGN_OR_RETURN(const Basis held,
                        jobs_.Hold(question.job, question.subject.key().id(), basis));
  return Answer(question, held);
}

StatusOr<v1::Answer> Resolver::Answer(const Question& question, const Basis& basis) {
  const Subject& subject = question.subject;
  const v1::Verdict head = basis.verdict ? basis.verdict->Head() : v1::Verdict();
  HONE_ASSIGN_OR_RETURN(v1::Answer answer,
                        basis.verdict ? AnswerFromBasis(subject, basis, head, question.constraints)
                                      : GuessedAnswer(question, basis.prediction.get()));
  if (basis.source == v1::SOURCE_BUCKET)
    answer = Refitted(std::move(answer), subject, *basis.verdict, question.constraints);
  HONE_RETURN_IF_ERROR(
      parts_.machinery.modules.Complete(*answer.mutable_plan(), ModuleCache::TargetOf(subject)));
  answer.mutable_plan()->set_checked(config_.optimization_level == Optimization::kDebug);
  answer.set_max_error(question.max_error);
  if (!basis.verdict) return answer;

  answer.set_source(basis.source);
  basis.verdict->Touch();
  if (head.has_pin() && basis.exact()) answer.set_source(v1::SOURCE_PINNED);
  const StoredVerdict latest =
      parts_.store.FindVerdict(basis.verdict->id())
          .value_or(StoredVerdict{nullptr, "it has been forgotten, or is another node's"});
  answer.set_saved(latest.unsaved_reason.empty());
  answer.set_unsaved_reason(latest.unsaved_reason);
  // One that was disturbed before the daemon started is found here.
  if (basis.source == v1::SOURCE_CACHE && WorthRetuning(head) && !question.frozen)
    RetuneIfProvisional(subject, question.asked, question.device);

  if (question.trial) return answer;
  const bool spared = basis.source != v1::SOURCE_TUNED && !question.executes;
  const Statistics::Sums sums = Statistics::Of(answer, head, spared);
  parts_.counters.by_operation.Add(subject, sums);
  if (question.counted != nullptr) *question.counted = sums;
  return answer;
}

}  // namespace hone
