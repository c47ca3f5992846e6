#include "server/resolve/jobs.h"

#include "base/hash.h"
#include "tuning/contest.h"

namespace hone {
namespace {

constexpr size_t kMaxJobs = 4096;
constexpr size_t kMaxHeld = 1 << 21;  // About 250 MB.
constexpr size_t kLongName = 256;

// A long name is kept as its hash, which bounds the table's memory.
std::string IdOfJob(const std::string& name) { return name.size() > kLongName ? Hash(name) : name; }

Status TooManyHeld() {
  return Error(Code::kResourceExhausted, "jobs hold {} answers already", kMaxHeld);
}

}  // namespace

std::optional<Basis> Jobs::Held(const std::string& job, const std::string& key) {
  if (job.empty()) return std::nullopt;
  const std::lock_guard lock(mutex_);
  const auto found = jobs_.find(IdOfJob(job));
  if (found == jobs_.end()) return std::nullopt;
  found->second.last_seen = Clock::now();
  const auto held = found->second.held.find(key);
  if (held == found->second.held.end() || !held->second.verdict) return std::nullopt;
  return held->second;
}

StatusOr<Basis> Jobs::Hold(const std::string& job, const std::string& key, const Basis& basis) {
  if (job.empty()) return basis;
  const std::lock_guard lock(mutex_);
  HONE_ASSIGN_OR_RETURN(Job* const state, Touch(job));
  if (held_ >= kMaxHeld && !state->held.contains(key)) return TooManyHeld();
  const auto [held, first] = state->held.try_emplace(key, basis);
  if (first) ++held_;
  if (!first && (held->second.verdict || !basis.verdict)) return held->second;
  held->second = basis;
  if (basis.source == v1::SOURCE_TUNED) held->second.source = v1::SOURCE_CACHE;
  return basis;
}

StatusOr<Jobs::Membership> Jobs::Join(const std::string& job) {
  if (job.empty()) return BadInput("a job needs a name");
  const std::lock_guard lock(mutex_);
  HONE_ASSIGN_OR_RETURN(Job* const state, Touch(job));
  ++state->members;
  return Membership(state, [this, state](void*) {
    const std::lock_guard leaving(mutex_);
    if (--state->members == 0) held_ -= std::exchange(state->routes, {}).size();
    state->last_seen = Clock::now();
  });
}

StatusOr<std::optional<v1::RouteResponse>> Jobs::Agree(const std::string& job,
                                                       const std::string& key, int64_t clock,
                                                       const v1::RouteResponse& latest) {
  if (job.empty()) return latest;
  const std::lock_guard lock(mutex_);
  HONE_ASSIGN_OR_RETURN(Job* const state, Touch(job));
  if (held_ >= kMaxHeld && !state->routes.contains(key)) return TooManyHeld();
  const auto [place, first] = state->routes.try_emplace(key);
  if (first) ++held_;
  Route& route = place->second;
  if (!route.decision && !IsDecision(latest.standing())) {
    route.undecided_until = std::max(route.undecided_until, clock);
    return latest;
  }
  if (!route.decision) route.decision = latest;
  return clock > route.undecided_until ? route.decision : std::nullopt;
}

void Jobs::Tidy() {
  const std::lock_guard lock(mutex_);
  std::erase_if(jobs_, [&](const auto& entry) {
    const Job& job = entry.second;
    const bool ended = job.members == 0 && Clock::now() - job.last_seen > linger_;
    if (ended) held_ -= job.held.size() + job.routes.size();
    return ended;
  });
}

StatusOr<Jobs::Job*> Jobs::Touch(const std::string& name) {
  const std::string id = IdOfJob(name);
  if (jobs_.size() >= kMaxJobs && !jobs_.contains(id))
    return Error(Code::kResourceExhausted, "there are {} jobs already", jobs_.size());
  Job& job = jobs_[id];
  job.last_seen = Clock::now();
  return &job;
}

}  // namespace hone
