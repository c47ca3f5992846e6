#include "client/cpp/plans/plan_cache.h"

#include <algorithm>

#include "client/cpp/plans/fetch.h"
#include "client/cpp/transport/fork.h"

namespace hone::internal {
namespace {

constexpr std::chrono::seconds kAskAgainAfter(1);
constexpr size_t kMaxQueuedFetches = 1024;
constexpr Seconds kWatchAgainAfter{1};

bool TakesGuess(v1::OnMiss on_miss) {
  return on_miss == v1::ON_MISS_BACKGROUND || on_miss == v1::ON_MISS_PREDICT;
}

using Scope = std::array<uint64_t, 2>;

Scope ScopeOf(uint64_t context, const ResolveOptions& options) {
  return {context << 8 | options.timing_mode << 1 | (options.vendor_libraries ? 1 : 0),
          static_cast<uint64_t>(options.max_workspace_bytes.value_or(INT64_MAX))};
}

// What a plan is kept under, built on the stack.
class CacheKey {
 public:
  // NOLINTNEXTLINE: bytes_ is written before it is read.
  CacheKey(uint64_t context, const Call& call, const ResolveOptions& options)
      : size_(sizeof(Scope) + call.bytes().size()) {
    std::memcpy(bytes_.data(), ScopeOf(context, options).data(), sizeof(Scope));
    std::memcpy(bytes_.data() + sizeof(Scope), call.bytes().data(), call.bytes().size());
  }

  std::string_view view() const { return {bytes_.data(), size_}; }

 private:
  std::array<char, sizeof(Scope) + Call::kMaxWords * sizeof(int64_t)> bytes_;
  size_t size_;
};

// A plan that this thread has found lately, which it finds again without the client's lock.
struct Shortcut {
  uint64_t edition = 0;
  Scope scope = {};
  std::string call;
  std::weak_ptr<const Plan> plan;
};

Shortcut& ShortcutFor(const Scope& scope, std::string_view call) {
  constexpr size_t kShortcuts = 2048;  // A model's calls seldom share one.
  thread_local std::vector<Shortcut> shortcuts(kShortcuts);
  return shortcuts[(Hash64(call) + scope[0] + scope[0] / 256 + 7 * scope[1]) % kShortcuts];
}

// As WatchRequest has it. None for a plan that must stay, since another would give other bits.
std::optional<int64_t> KnownRevision(const Plan& plan) {
  const v1::Answer& answer = plan.answer();
  if (answer.problem().numerics().deterministic()) return std::nullopt;
  return answer.measured_on().empty() ? answer.revision() : 0;
}

}  // namespace

uint64_t PlanCache::NewEdition() {
  static std::atomic<uint64_t> last = 0;
  return ++last;
}

void PlanCache::Close() {
  if (IsForkedChild()) std::ignore = threads_.release();  // NOLINT: they are not in this process.
  if (!threads_) return;
  // Each of the threads may start the other, under the lock.
  std::unique_lock lock(mutex_);
  closing_ = true;
  lock.unlock();
  threads_->watcher = {};
  threads_->fetcher = {};
}

PlanPtr PlanCache::Find(const Call& call, const ResolveOptions& options) {
  const std::optional<uint64_t> context = kernels::FindContextId();
  if (!context) return nullptr;
  const Scope scope = ScopeOf(*context, options);
  Shortcut& shortcut = ShortcutFor(scope, call.bytes());
  if (shortcut.edition == edition_ && shortcut.scope == scope && shortcut.call == call.bytes())
    return shortcut.plan.lock();

  const CacheKey key(*context, call, options);
  const std::lock_guard lock(mutex_);
  const Kept* kept = plans_.Find(key.view());
  if (kept == nullptr || !kept->plan.ok()) return nullptr;
  if (kept->until)
    return TakesGuess(options.on_miss) && Clock::now() < kept->until ? *kept->plan : nullptr;
  shortcut.edition = edition_;
  shortcut.scope = scope;
  shortcut.call = call.bytes();
  shortcut.plan = *kept->plan;
  return *kept->plan;
}

StatusOr<PlanPtr> PlanCache::Resolve(const Call& call, const ResolveOptions& options) {
  if (PlanPtr plan = Find(call, options)) return plan;
  HONE_ASSIGN_OR_RETURN(const uint64_t context, kernels::CurrentContextId());
  HONE_ASSIGN_OR_RETURN(const v1::Problem problem, call.ToProblem());
  return Keep(CacheKey(context, call, options).view(), Fetch(problem, options), options.on_miss);
}

StatusOr<PlanPtr> PlanCache::TryResolve(const Call& call, const ResolveOptions& options) {
  HONE_ASSIGN_OR_RETURN(const uint64_t context, kernels::CurrentContextId());
  const CacheKey key(context, call, options);
  const std::lock_guard lock(mutex_);
  const Kept* kept = plans_.Find(key.view());
  if (kept != nullptr && (!kept->until || Clock::now() < kept->until)) return kept->plan;

  StatusOr<PlanPtr> meanwhile =
      kept != nullptr
          ? kept->plan
          : absl::NotFoundError("the plan is being fetched; use your fallback until then");
  if (IsForkedChild()) return Forked();
  if (queue_.size() >= kMaxQueuedFetches) return meanwhile;
  HONE_ASSIGN_OR_RETURN(v1::Problem problem, call.ToProblem());
  QueuedFetch fetch{std::string(key.view()), {std::move(problem), options}};
  fetch.origin.options.on_miss = v1::ON_MISS_BACKGROUND;
  QueueFetch(std::move(fetch));
  edition_ = NewEdition();
  plans_.Put(std::string(key.view()), {meanwhile, Clock::now() + kAskAgainAfter});
  return meanwhile;
}

StatusOr<PlanPtr> PlanCache::Fetch(const v1::Problem& problem,
                                   const ResolveOptions& options) const {
  v1::ResolveRequest request;
  request.set_on_miss(options.on_miss);
  v1::Query& query = *request.mutable_query() = connection_.QueryFor(problem);
  query.set_timing_mode(options.timing_mode);
  query.mutable_device()->set_kind(v1::DEVICE_KIND_GPU);
  HONE_ASSIGN_OR_RETURN(*query.mutable_device()->mutable_uuid(), kernels::CurrentGpu());
  v1::Constraints& constraints = *query.mutable_constraints();
  *constraints.mutable_libraries() =
      options.vendor_libraries ? kernels::LikelyLibraries() : v1::Libraries();
  if (options.max_workspace_bytes)
    constraints.set_max_workspace_bytes(*options.max_workspace_bytes);

  HONE_ASSIGN_OR_RETURN(Fetched fetched, FetchPlan(connection_, loader_, request));
  auto sampler = profiler_.NewSampler(std::move(query), fetched.answer.strategy());
  return std::make_shared<const Plan>(std::move(fetched.answer), std::move(fetched.launcher),
                                      Plan::Origin{problem, options}, std::move(sampler));
}

Status PlanCache::Put(const Call& call, const ResolveOptions& options, PlanPtr plan) {
  HONE_ASSIGN_OR_RETURN(const uint64_t context, kernels::CurrentContextId());
  const CacheKey key(context, call, options);
  const std::lock_guard lock(mutex_);
  if (const Kept* kept = plans_.Find(key.view()); kept != nullptr && kept->plan.ok())
    (*kept->plan)->superseded_ = true;
  edition_ = NewEdition();
  plans_.Put(std::string(key.view()), {std::move(plan), std::nullopt});
  return OkStatus();
}

void PlanCache::NoteDefinition(const std::string& operation, bool changed) {
  const std::lock_guard lock(mutex_);
  edition_ = NewEdition();
  plans_.EraseIf([&](const Kept& kept) {
    return !kept.plan.ok() ||
           (changed && (*kept.plan)->answer().problem().operation() == operation);
  });
}

void PlanCache::Clear() {
  const std::lock_guard lock(mutex_);
  edition_ = NewEdition();
  plans_.EraseIf([](const Kept& kept) {
    if (kept.plan.ok()) (*kept.plan)->superseded_ = true;
    return true;
  });
}

// Returns what the caller should get. A stand-in is better than a failure, unless the caller waits.
StatusOr<PlanPtr> PlanCache::Keep(std::string_view key, StatusOr<PlanPtr> fetched,
                                  v1::OnMiss on_miss) {
  const bool in_background = TakesGuess(on_miss);
  if (!fetched.ok() && !in_background) return fetched;
  const std::lock_guard lock(mutex_);
  const Kept* kept = plans_.Find(key);
  if (kept != nullptr && !kept->until) return kept->plan;  // Another thread was quicker.
  const bool lasting = fetched.ok() && ((*fetched)->answer().revision() > 0 || !in_background);
  if (lasting && !closing_ && !threads_->watcher.joinable())
    threads_->watcher = std::jthread(std::bind_front(&PlanCache::WatchVerdicts, this));
  if (!fetched.ok() && kept != nullptr && kept->plan.ok()) fetched = kept->plan;
  edition_ = NewEdition();
  plans_.Put(std::string(key),
             {fetched, lasting ? std::nullopt : std::optional(Clock::now() + kAskAgainAfter)});
  if (lasting) CatchUp(std::string(key), *fetched);
  return fetched;
}

void PlanCache::QueueFetch(QueuedFetch fetch) {
  queue_.push_back(std::move(fetch));
  if (!closing_ && !threads_->fetcher.joinable())
    threads_->fetcher = std::jthread(std::bind_front(&PlanCache::RunFetches, this));
  threads_->queued.notify_one();
}

void PlanCache::RunFetches(const std::stop_token& stop) {
  const Interruptible by_closing([&] { return stop.stop_requested(); });
  std::unique_lock lock(mutex_);
  while (threads_->queued.wait(lock, stop, [&] { return !queue_.empty(); }) &&
         !stop.stop_requested()) {
    const QueuedFetch fetch = std::move(queue_.front());
    queue_.pop_front();
    if (fetch.replaces) fetch.replaces->doubted_ = false;
    lock.unlock();
    Status entered = kernels::UseContext(fetch.origin.context);
    if (kernels::FindContextId() != fetch.origin.context_id)
      entered.Update(absl::FailedPreconditionError("the CUDA context has been destroyed"));
    const StatusOr<PlanPtr> fetched =
        entered.ok() ? Fetch(fetch.origin.problem, fetch.origin.options) : entered;
    if (!fetch.replaces) {
      Keep(fetch.key, fetched, v1::ON_MISS_BACKGROUND).IgnoreError();
    } else if (fetched.ok()) {
      Replace(fetch, *fetched);
    }
    lock.lock();
  }
}

// A job's answer comes back as it was.
void PlanCache::Replace(const QueuedFetch& fetch, const PlanPtr& plan) {
  const Plan& old = *fetch.replaces;
  const std::lock_guard lock(mutex_);
  const Kept* kept = plans_.Find(fetch.key);
  if (kept == nullptr || kept->plan.value_or(nullptr) != fetch.replaces ||
      KnownRevision(*plan) == KnownRevision(old))
    return;
  edition_ = NewEdition();
  plans_.Put(fetch.key, {plan, std::nullopt});
  old.superseded_ = true;
  CatchUp(fetch.key, plan);
}

void PlanCache::ReplaceIfOutdated(const std::string& key, const PlanPtr& plan, int64_t announced) {
  if (KnownRevision(*plan).value_or(announced) == announced || std::exchange(plan->doubted_, true))
    return;
  QueuedFetch fetch{key, plan->origin_, plan};
  fetch.origin.options.on_miss = v1::ON_MISS_FAIL;
  QueueFetch(std::move(fetch));
}

// A verdict can be announced while the plan of the one before is still being loaded.
void PlanCache::CatchUp(const std::string& key, const PlanPtr& plan) {
  const int64_t* const announced = announced_.Find(plan->answer().key());
  if (announced != nullptr && *announced > KnownRevision(*plan))
    ReplaceIfOutdated(key, plan, *announced);
}

void PlanCache::WatchVerdicts(const std::stop_token& stop) {
  const auto for_each_plan = [&](const auto& visit) {
    const std::lock_guard lock(mutex_);
    plans_.ForEach([&](const std::string& key, const Kept& kept) {
      if (!kept.plan.ok() || kept.until) return;
      if (const std::optional<int64_t> revision = KnownRevision(**kept.plan))
        visit(key, *kept.plan, *revision);
    });
  };
  const auto on_news = [&](const v1::WatchResponse& news) {
    std::unique_lock lock(mutex_);
    for (const auto& [key, revision] : news.changed()) announced_.Put(key, revision);
    lock.unlock();
    for_each_plan([&](const std::string& key, const PlanPtr& plan, int64_t) {
      const auto changed = news.changed().find(plan->answer().key());
      if (changed != news.changed().end()) ReplaceIfOutdated(key, plan, changed->second);
    });
  };
  do {
    v1::WatchRequest request;
    for_each_plan([&](const std::string&, const PlanPtr& plan, int64_t revision) {
      (*request.mutable_known())[plan->answer().key()] = revision;
    });
    connection_.Watch(request, on_news, stop).IgnoreError();
  } while (SleepFor(kWatchAgainAfter, stop));
}

}  // namespace hone::internal
