#include "server/fleet/fleet.h"

#include "base/hash.h"
#include "server/siblings.h"
#include "tuning/verdict/verdict.h"

namespace hone::server {
namespace {

constexpr Seconds kReadPatience{1};       // A miss waits no longer than this for the tier.
constexpr Seconds kAgreementPatience{3};  // Nor a job's first request for a key.
constexpr Seconds kLeasePatience{
    15};  // Nor a tune. By then, PostgreSQL's silence has been noticed.
constexpr Seconds kCatchUpPatience{60};
constexpr Seconds kLongestPoll = storage::Tier::kLeaseSilence / 3;
constexpr size_t kMaxTasks = 1 << 16;

// What is fetched unasked must not cause evictions.
constexpr double kFullAt = 0.8;

}  // namespace

Fleet::Fleet(const Config& config, storage::Store& store, VerdictAdmin& admin,
             const v1::ListDevicesResponse& devices, const Log& log)
    : config_(config), store_(store), admin_(admin), log_(log) {
  for (const v1::Device& device : devices.devices())
    devices_.insert(storage::DeviceTag(device.environment().model()));
}

Fleet::~Fleet() { thread_ = {}; }

Status Fleet::Start() {
  const Status status = Connect();
  if (absl::IsInvalidArgument(status)) return status;
  Note(status);
  thread_ = std::jthread([this](const std::stop_token& stop) { Run(stop); });
  return OkStatus();
}

bool Fleet::ReadThrough(const std::string& key) {
  return Ask<bool>(kReadPatience,
                   [this, key]() -> StatusOr<bool> {
                     HONE_RETURN_IF_ERROR(Pull(key));
                     return true;
                   })
      .has_value();
}

// The backlog is worked off between tasks, so that it holds up none of them.
void Fleet::CatchUp() {
  Post([this] { return Poll(); });
  const auto is_behind = [this]() -> StatusOr<bool> { return !backlog_.empty(); };
  for (const Clock::time_point start = Clock::now();
       Clock::now() - start < kCatchUpPatience && Ask<bool>(kLeasePatience, is_behind) == true;)
    std::this_thread::sleep_for(std::chrono::milliseconds(5));
}

StatusOr<Fleet::Claim> Fleet::Lease(const std::string& name) { return LeaseAnd(name, OkStatus); }

StatusOr<Fleet::Claim> Fleet::Take(const std::string& key) {
  return LeaseAnd(key, [this, key] { return Pull(key); });
}

StatusOr<Fleet::Claim> Fleet::LeaseAnd(const std::string& name, Task then) {
  const auto take = [this, name, then = std::move(then)]() -> StatusOr<Claim> {
    HONE_ASSIGN_OR_RETURN(const bool leased, tier_->Lease(name));
    if (!leased) return Claim();
    const Claim taken(this,
                      [this, name](void*) { Post([this, name] { return tier_->Release(name); }); });
    HONE_RETURN_IF_ERROR(then());
    return taken;
  };
  const std::optional<Claim> claim = Ask<Claim>(kLeasePatience, take);
  if (claim && !*claim) return absl::AlreadyExistsError("another node is working on it");
  return claim.value_or(nullptr);
}

// What cannot be posted is found at the next connection.
void Fleet::Share(const std::string& key) {
  Post([this, key] { return Publish(key); });
}

void Fleet::ShareAll() {
  Post([this] {
    HONE_ASSIGN_OR_RETURN(const std::unique_ptr<storage::Tier> fresh, Open());
    return Reconcile(*fresh);
  });
}

std::string Fleet::Agree(const std::string& job, const std::string& name, std::string proposal) {
  return Ask<std::string>(
             kAgreementPatience,
             [this, job = Hash(job), name = Hash(name), proposal = std::move(proposal)] {
               return tier_->Agree(job, name, proposal);
             })
      .value_or("");
}

void Fleet::KeepJobs(std::vector<std::string> jobs) {
  const std::lock_guard lock(mutex_);
  jobs_ = std::move(jobs);
}

void Fleet::Describe(v1::GetStatsResponse& stats) const {
  const std::lock_guard lock(mutex_);
  if (!started_) return;
  stats.set_fleet(config_.postgres.empty() ? config_.fleet_folder.string() : "postgres");
  stats.set_received(received_);
  stats.set_published(published_);
  stats.set_fleet_error(problem_);
}

void Fleet::Post(Task task) {
  const std::lock_guard lock(mutex_);
  if (!connected_ || tasks_.size() >= kMaxTasks) return;
  tasks_.push_back(std::move(task));
  posted_.notify_one();
}

// None if the task fails, is dropped, or takes too long.
template <typename Result>
std::optional<Result> Fleet::Ask(Seconds patience, std::function<StatusOr<Result>()> task) {
  auto promise = std::make_shared<std::promise<Result>>();
  std::future<Result> result = promise->get_future();
  Post([promise = std::move(promise), task = std::move(task)] {
    HONE_ASSIGN_OR_RETURN(Result value, task());
    promise->set_value(std::move(value));
    return OkStatus();
  });
  if (result.wait_for(patience) != std::future_status::ready) return std::nullopt;
  try {
    return result.get();
  } catch (const std::future_error&) {
    return std::nullopt;
  }
}

// Polling comes first, since it keeps the leases alive; then tasks, and last the backlog.
void Fleet::Run(const std::stop_token& stop) {
  const auto every =
      std::chrono::duration_cast<Clock::duration>(std::min(config_.fleet_poll, kLongestPoll));
  for (Clock::time_point next_poll = Clock::now() + every;;) {
    if (Clock::now() >= next_poll && !stop.stop_requested()) {
      Note(tier_ ? Poll() : Connect());
      next_poll = Clock::now() + every;
    }
    std::unique_lock lock(mutex_);
    posted_.wait_until(lock, stop, next_poll, [&] { return !tasks_.empty() || !backlog_.empty(); });
    if (!tasks_.empty()) {
      const Task task = std::move(tasks_.front());
      tasks_.pop_front();
      lock.unlock();
      Note(task());
    } else if (stop.stop_requested()) {
      return;
    } else if (!backlog_.empty()) {
      lock.unlock();
      const auto next = backlog_.extract(backlog_.begin());
      Note(Settle(next.key(), next.mapped()));
    }
  }
}

void Fleet::Note(const Status& outcome) {
  if (!outcome.ok()) {
    tier_.reset();
    backlog_.clear();
  }
  std::deque<Task> dropped;  // Outside the lock, since a claim may end with one.
  const std::lock_guard lock(mutex_);
  started_ = true;
  if (!outcome.ok()) dropped.swap(tasks_);
  if (!outcome.ok() && problem_.empty())
    log_.Warn(fmt::format("on its own until the fleet is back: {}", MessageOf(outcome)));
  if (outcome.ok() && !connected_) log_.Info("sharing verdicts with the fleet");
  connected_ = outcome.ok();
  problem_ = MessageOf(outcome);
}

StatusOr<std::unique_ptr<storage::Tier>> Fleet::Open() const {
  return config_.postgres.empty() ? storage::OpenFolderTier(config_.fleet_folder)
                                  : storage::OpenPostgresTier(config_.postgres);
}

// Tasks are taken before the store is read, so that no verdict falls between the two.
Status Fleet::Connect() {
  HONE_ASSIGN_OR_RETURN(tier_, Open());
  Note(OkStatus());
  return Reconcile(*tier_);
}

Status Fleet::Reconcile(storage::Tier& fresh) {
  HONE_ASSIGN_OR_RETURN(const std::vector<storage::VerdictRef> refs, fresh.Changes());
  std::map<std::string_view, std::string_view> offered;
  for (const storage::VerdictRef& ref : refs) offered[ref.key] = ref.precedence;
  store_.ForEachHead([&](const v1::Verdict& head) {
    const std::string& key = head.key().id();
    const std::string own = Precedence(head);
    const auto found = offered.find(key);
    const std::string_view theirs = found != offered.end() ? found->second : "";
    // A measurement that has lost goes into the tier's history.
    if (!IsMarked(head) && (head.origin().received() ? own > theirs : own != theirs))
      backlog_[key].publish = true;
    if (own == theirs && !IsMarked(head)) offered.erase(key);
  });
  for (const storage::VerdictRef& ref : refs) {
    if (offered.contains(ref.key)) Consider(ref);
  }
  return OkStatus();
}

Status Fleet::Poll() {
  std::unique_lock lock(mutex_);
  const std::vector<std::string> jobs = jobs_;
  lock.unlock();
  for (const std::string& job : jobs) HONE_RETURN_IF_ERROR(tier_->KeepJob(Hash(job)));
  HONE_ASSIGN_OR_RETURN(const std::vector<storage::VerdictRef> refs, tier_->Changes());
  for (const storage::VerdictRef& ref : refs) Consider(ref);
  return OkStatus();
}

void Fleet::Consider(const storage::VerdictRef& ref) {
  if ((devices_.contains(ref.device) || SharesOnlyWithStandIns(config_)) &&
      admin_.Wants(ref.key, ref.precedence))
    backlog_[ref.key].pull = true;
}

Status Fleet::Settle(const std::string& key, Due due) {
  if (due.publish) HONE_RETURN_IF_ERROR(Publish(key));
  const bool full = static_cast<double>(store_.bytes() >> 20) >=
                    kFullAt * static_cast<double>(config_.max_cache_mib);
  return due.pull && (!full || store_.Latest(key)) ? Pull(key) : OkStatus();
}

// A pin is one node's.
Status Fleet::Publish(const std::string& key) {
  const storage::VerdictPtr latest = store_.Latest(key);
  if (!latest || IsMarked(latest->Head())) return OkStatus();
  Parcel parcel = store_.ParcelOf(*latest);
  *parcel.entry.mutable_verdict() = Unpinned(parcel.entry.verdict());
  HONE_RETURN_IF_ERROR(tier_->Publish(parcel));
  ++published_;
  return OkStatus();
}

Status Fleet::Pull(const std::string& key) {
  StatusOr<std::optional<Parcel>> fetched = tier_->Fetch(key);
  if (absl::IsDataLoss(fetched.status())) {
    log_.Warn(MessageOf(fetched.status()));
    return OkStatus();
  }
  HONE_ASSIGN_OR_RETURN(std::optional<Parcel> parcel, std::move(fetched));
  if (!parcel || !admin_.Adopt(*std::move(parcel))) return OkStatus();
  ++received_;
  store_.Flush();
  return OkStatus();
}

}  // namespace hone::server
