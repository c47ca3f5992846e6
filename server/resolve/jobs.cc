#include "server/resolve/jobs.h"

namespace hone {
namespace {

constexpr size_t kMaxJobs = 4096;
constexpr size_t kMaxHeld = 1 << 21;  // About 250 MB.
constexpr size_t kMaxName = 256;      // With its user's.

}  // namespace

std::optional<Basis> Jobs::Held(const std::string& job, const std::string& key) {
  if (job.empty()) return std::nullopt;
  const std::lock_guard lock(mutex_);
  const auto found = jobs_.find(job);
  if (found == jobs_.end()) return std::nullopt;
  found->second.last_seen = Clock::now();
  const auto held = found->second.held.find(key);
  return held == found->second.held.end() ? std::nullopt : std::optional(held->second);
}

StatusOr<Basis> Jobs::Hold(const std::string& job, const std::string& key, const Basis& basis) {
  if (job.empty()) return basis;
  const std::lock_guard lock(mutex_);
  HONE_ASSIGN_OR_RETURN(Job* const state, Touch(job));
  if (held_ >= kMaxHeld && !state->held.contains(key))
    return Error(Code::kResourceExhausted, "jobs hold {} answers already", held_);
  const auto [held, first] = state->held.try_emplace(key, basis);
  if (!first) return held->second;
  ++held_;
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
    --state->members;
    state->last_seen = Clock::now();
  });
}

void Jobs::Tidy() {
  const std::lock_guard lock(mutex_);
  std::erase_if(jobs_, [&](const auto& entry) {
    const Job& job = entry.second;
    const bool ended = job.members == 0 && Clock::now() - job.last_seen > linger_;
    if (ended) held_ -= job.held.size();
    return ended;
  });
}

StatusOr<Jobs::Job*> Jobs::Touch(const std::string& name) {
  if (name.size() > kMaxName) return BadInput("a job's name has at most {} bytes", kMaxName);
  if (jobs_.size() >= kMaxJobs && !jobs_.contains(name))
    return Error(Code::kResourceExhausted, "there are {} jobs already", jobs_.size());
  Job& job = jobs_[name];
  job.last_seen = Clock::now();
  return &job;
}

}  // namespace hone
