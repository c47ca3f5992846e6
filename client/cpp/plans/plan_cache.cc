// A client's threads: one fetches plans for callers that do not wait, and one watches for new
// verdicts.
#include "client/cpp/client.h"

namespace hone {
namespace {

constexpr Seconds kWatchAgainAfter{1};

// As WatchRequest has it. None for a plan that must stay, since another would give other bits.
std::optional<int64_t> KnownRevision(const Plan& plan) {
  const v1::Answer& answer = plan.answer();
  if (answer.problem().numerics().deterministic()) return std::nullopt;
  return answer.measured_on().empty() ? answer.revision() : 0;
}

}  // namespace

void Client::AddErrand(Errand errand) {
  errands_.push_back(std::move(errand));
  if (!closing_ && !threads_->runner.joinable())
    threads_->runner = std::jthread(std::bind_front(&Client::RunErrands, this));
  threads_->errand_added.notify_one();
}

void Client::RunErrands(const std::stop_token& stop) {
  const Interruptible by_closing([&] { return stop.stop_requested(); });
  std::unique_lock lock(mutex_);
  while (threads_->errand_added.wait(lock, stop, [&] { return !errands_.empty(); }) &&
         !stop.stop_requested()) {
    const Errand errand = std::move(errands_.front());
    errands_.pop_front();
    if (errand.replaces) errand.replaces->doubted_ = false;
    lock.unlock();
    Status entered = UseContext(errand.origin.context);
    if (FindContextId() != errand.origin.context_id)
      entered.Update(absl::FailedPreconditionError("the CUDA context has been destroyed"));
    const StatusOr<PlanPtr> fetched =
        entered.ok() ? Fetch(errand.origin.problem, errand.origin.options) : entered;
    if (!errand.replaces) {
      Keep(errand.key, fetched, v1::ON_MISS_BACKGROUND).IgnoreError();
    } else if (fetched.ok()) {
      Replace(errand, *fetched);
    }
    lock.lock();
  }
}

// A job's answer comes back as it was.
void Client::Replace(const Errand& errand, const PlanPtr& plan) {
  const Plan& old = *errand.replaces;
  const std::lock_guard lock(mutex_);
  const Kept* kept = plans_.Find(errand.key);
  if (kept == nullptr || kept->plan.value_or(nullptr) != errand.replaces ||
      KnownRevision(*plan) == KnownRevision(old))
    return;
  edition_ = NewEdition();
  plans_.Put(errand.key, {plan, std::nullopt});
  old.superseded_ = true;
  CatchUp(errand.key, plan);
}

void Client::ReplaceIfOutdated(const std::string& key, const PlanPtr& plan, int64_t announced) {
  if (KnownRevision(*plan).value_or(announced) == announced || std::exchange(plan->doubted_, true))
    return;
  Errand errand{key, plan->origin_, plan};
  errand.origin.options.on_miss = v1::ON_MISS_FAIL;
  AddErrand(std::move(errand));
}

// A verdict can be announced while the plan of the one before is still being loaded.
void Client::CatchUp(const std::string& key, const PlanPtr& plan) {
  const int64_t* const announced = announced_.Find(plan->answer().key());
  if (announced != nullptr && *announced > KnownRevision(*plan))
    ReplaceIfOutdated(key, plan, *announced);
}

void Client::WatchVerdicts(const std::stop_token& stop) {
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

}  // namespace hone
