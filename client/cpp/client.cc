#include "client/cpp/client.h"

#include <algorithm>

#include "client/cpp/plans/fetch.h"

namespace hone {
namespace {

constexpr std::chrono::seconds kAskAgainAfter(1);
constexpr size_t kMaxErrands = 1024;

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

}  // namespace

StatusOr<std::unique_ptr<Client>> Client::Connect() {
  HONE_ASSIGN_OR_RETURN(const Config config, LoadConfig());
  return Connect(config);
}

StatusOr<std::unique_ptr<Client>> Client::Connect(const Config& config, size_t max_plans) {
  HONE_ASSIGN_OR_RETURN(Connection connection, Connection::Open(config));
  return std::unique_ptr<Client>(new Client(std::move(connection), max_plans));
}

uint64_t Client::NewEdition() {
  static std::atomic<uint64_t> last = 0;
  return ++last;
}

Client::~Client() {
  if (IsForkedChild()) {
    std::ignore = threads_.release();  // NOLINT: they are not in this process.
    return;
  }
  // Each of these may start the other, under the lock.
  std::unique_lock lock(mutex_);
  closing_ = true;
  lock.unlock();
  threads_->watcher = {};
  threads_->runner = {};
}

Status Client::Define(const v1::Definition& definition) {
  v1::Problem problem;
  problem.set_operation(definition.operation());
  const std::string before = connection_.QueryFor(problem).definition();
  HONE_ASSIGN_OR_RETURN(const std::string id, connection_.Define(definition));
  const std::lock_guard lock(mutex_);
  edition_ = NewEdition();
  plans_.EraseIf([&](const Kept& kept) {
    return !kept.plan.ok() ||
           (id != before && (*kept.plan)->answer().problem().operation() == definition.operation());
  });
  return OkStatus();
}

PlanPtr Client::Find(const Call& call, const ResolveOptions& options) {
  const std::optional<uint64_t> context = FindContextId();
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

StatusOr<PlanPtr> Client::Resolve(const Call& call, const ResolveOptions& options) {
  if (PlanPtr plan = Find(call, options)) return plan;
  HONE_ASSIGN_OR_RETURN(const uint64_t context, CurrentContextId());
  HONE_ASSIGN_OR_RETURN(const v1::Problem problem, call.ToProblem());
  return Keep(CacheKey(context, call, options).view(), Fetch(problem, options), options.on_miss);
}

StatusOr<PlanPtr> Client::TryResolve(const Call& call, const ResolveOptions& options) {
  HONE_ASSIGN_OR_RETURN(const uint64_t context, CurrentContextId());
  const CacheKey key(context, call, options);
  const std::lock_guard lock(mutex_);
  const Kept* kept = plans_.Find(key.view());
  if (kept != nullptr && (!kept->until || Clock::now() < kept->until)) return kept->plan;

  StatusOr<PlanPtr> meanwhile =
      kept != nullptr
          ? kept->plan
          : absl::NotFoundError("the plan is being fetched; use your fallback until then");
  if (IsForkedChild()) return Forked();
  if (errands_.size() >= kMaxErrands) return meanwhile;
  HONE_ASSIGN_OR_RETURN(v1::Problem problem, call.ToProblem());
  Errand errand{std::string(key.view()), {std::move(problem), options}};
  errand.origin.options.on_miss = v1::ON_MISS_BACKGROUND;
  AddErrand(std::move(errand));
  edition_ = NewEdition();
  plans_.Put(std::string(key.view()), {meanwhile, Clock::now() + kAskAgainAfter});
  return meanwhile;
}

Status Client::Prepare(int64_t first, int64_t last, const std::function<Call(int64_t)>& call_for,
                       const ResolveOptions& options) {
  if (first < 0 || first > last) return BadInput("{} to {} is not a range of sizes", first, last);
  for (int64_t size = last; size >= first; --size)
    HONE_RETURN_IF_ERROR(Resolve(call_for(size), options).status());
  return OkStatus();
}

StatusOr<Executed> Client::Execute(const v1::Problem& problem,
                                   std::span<const std::string_view> inputs,
                                   const v1::DeviceSelector& device,
                                   const ResidentNames& residents) const {
  v1::ResolveRequest request;
  *request.mutable_query() = connection_.QueryFor(problem);
  *request.mutable_query()->mutable_device() = device;
  return connection_.Execute(request, inputs, residents, profiling());
}

StatusOr<std::vector<v1::Profile>> Client::Profiles(const v1::ListProfilesRequest& request) {
  if (IsForkedChild()) return Forked();
  threads_->profiler.Report();
  return connection_.ListProfiles(request);
}

void Client::ClearCache() {
  once_.Clear();
  const std::lock_guard lock(mutex_);
  edition_ = NewEdition();
  plans_.EraseIf([](const Kept& kept) {
    if (kept.plan.ok()) (*kept.plan)->superseded_ = true;
    return true;
  });
}

StatusOr<PlanPtr> Client::Fetch(const v1::Problem& problem, const ResolveOptions& options) const {
  v1::ResolveRequest request;
  request.set_on_miss(options.on_miss);
  v1::Query& query = *request.mutable_query() = connection_.QueryFor(problem);
  query.set_timing_mode(options.timing_mode);
  query.mutable_device()->set_kind(v1::DEVICE_KIND_GPU);
  HONE_ASSIGN_OR_RETURN(*query.mutable_device()->mutable_uuid(), CurrentGpu());
  v1::Constraints& constraints = *query.mutable_constraints();
  *constraints.mutable_libraries() = options.vendor_libraries ? LikelyLibraries() : v1::Libraries();
  if (options.max_workspace_bytes)
    constraints.set_max_workspace_bytes(*options.max_workspace_bytes);

  HONE_ASSIGN_OR_RETURN(Fetched fetched, FetchPlan(connection_, loader_, request));
  auto sampler = threads_->profiler.NewSampler(std::move(query), fetched.answer.strategy());
  return std::make_shared<const Plan>(std::move(fetched.answer), std::move(fetched.launcher),
                                      Plan::Origin{problem, options}, std::move(sampler));
}

// Returns what the caller should get. A stand-in is better than a failure, unless the caller waits.
StatusOr<PlanPtr> Client::Keep(std::string_view key, StatusOr<PlanPtr> fetched,
                               v1::OnMiss on_miss) {
  const bool in_background = TakesGuess(on_miss);
  if (!fetched.ok() && !in_background) return fetched;
  const std::lock_guard lock(mutex_);
  const Kept* kept = plans_.Find(key);
  if (kept != nullptr && !kept->until) return kept->plan;  // Another thread was quicker.
  const bool lasting = fetched.ok() && ((*fetched)->answer().revision() > 0 || !in_background);
  if (lasting && !closing_ && !threads_->watcher.joinable())
    threads_->watcher = std::jthread(std::bind_front(&Client::WatchVerdicts, this));
  if (!fetched.ok() && kept != nullptr && kept->plan.ok()) fetched = kept->plan;
  edition_ = NewEdition();
  plans_.Put(std::string(key),
             {fetched, lasting ? std::nullopt : std::optional(Clock::now() + kAskAgainAfter)});
  if (lasting) CatchUp(std::string(key), *fetched);
  return fetched;
}

Status Client::Put(const Call& call, const ResolveOptions& options, PlanPtr plan) {
  HONE_ASSIGN_OR_RETURN(const uint64_t context, CurrentContextId());
  const CacheKey key(context, call, options);
  const std::lock_guard lock(mutex_);
  if (const Kept* kept = plans_.Find(key.view()); kept != nullptr && kept->plan.ok())
    (*kept->plan)->superseded_ = true;
  edition_ = NewEdition();
  plans_.Put(std::string(key.view()), {std::move(plan), std::nullopt});
  return OkStatus();
}

}  // namespace hone
