#include "server/resolve/jobs.h"

#include "base/hash.h"
#include "server/resolve/answer.h"
#include "server/verdicts/catalog.h"
#include "tuning/live/contest.h"
#include "tuning/verdict/verdict.h"

namespace hone::server {
namespace {

constexpr size_t kMaxJobs = 4096;
constexpr size_t kMaxHeld = 1 << 21;  // About 250 MB.
constexpr size_t kLongName = 256;

// A long name is kept as its hash, which bounds the table's memory.
std::string IdOfJob(const std::string& name) { return name.size() > kLongName ? Hash(name) : name; }

Status TooManyHeld() {
  return Error(Code::kResourceExhausted, "jobs hold {} answers already", kMaxHeld);
}

// Ranks ask too often for their nodes to agree on each answer. So the first node to reach a period
// of the ranks' clock fixes the answer for all of it, and each period is half again as long as the
// one before. Ranks that have waited for a decision must not be put off until the next.
std::string PeriodOf(const v1::RouteRequest& request) {
  if (request.waited()) return fmt::format("at {}", request.clock());
  int64_t begin = 64;
  while (begin / 2 <= request.clock() - begin) begin += begin / 2;
  return fmt::format("from {}", begin);
}

}  // namespace

std::optional<Resolution> Jobs::Held(const JobId& job, const std::string& key) {
  if (job.empty()) return std::nullopt;
  const std::lock_guard lock(mutex_);
  const auto found = jobs_.find(IdOfJob(job.name));
  if (found == jobs_.end()) return std::nullopt;
  found->second.last_seen = Clock::now();
  const auto held = found->second.held.find(key);
  if (held == found->second.held.end() || !held->second.verdict) return std::nullopt;
  return held->second;
}

// An agreement is a byte for the source, and then the verdict: a marked one is in no other store.
std::optional<Resolution> Jobs::Agreed(const JobId& job, const std::string& name,
                                       const Resolution& proposal) {
  if (!job.spans_nodes()) return std::nullopt;
  const v1::Source source = proposal.exact() ? v1::SOURCE_CACHE : proposal.source;
  const std::string agreed = fleet_.Agree(
      IdOfJob(job.name), name,
      proposal.verdict ? static_cast<char>(source) + storage::Serialised(proposal.verdict->Whole())
                       : "");
  v1::Verdict verdict;
  if (agreed.empty() || !verdict.ParseFromString(agreed.substr(1)) || !CheckVerdict(verdict).ok())
    return std::nullopt;
  if (proposal.verdict && !verdict.has_pin() &&
      Precedence(verdict) == Precedence(proposal.verdict->Head()))
    return proposal;
  return Resolution{
      std::make_shared<storage::Record>(verdict, agreed.substr(1), storage::UnixMilliseconds()),
      static_cast<v1::Source>(agreed[0])};
}

std::optional<Resolution> Jobs::FindOnOtherNodes(const CheckedQuery& query) {
  const ProblemInstance& instance = query.instance;
  if (!query.job.spans_nodes()) return std::nullopt;
  if (std::optional<Resolution> held = Agreed(query.job, query.key())) return held;
  const std::string bucket = BucketOf(instance, query.level);
  std::optional<Resolution> near = bucket.empty() ? std::nullopt : Agreed(query.job, bucket);
  if (!near || !AnswerFromVerdict(instance, near->verdict->Whole(), query.constraints).ok())
    return std::nullopt;
  near->source = near->verdict->id() == query.key() ? v1::SOURCE_CACHE : v1::SOURCE_BUCKET;
  return near;
}

void Jobs::ShareWithOtherNodes(const CheckedQuery& query, const Resolution& resolution,
                               bool exact) {
  const std::string bucket = exact ? "" : BucketOf(query.instance, query.level);
  Agreed(query.job, bucket.empty() ? query.key() : bucket, resolution);
}

// A node's own pin comes before what the others have.
StatusOr<Resolution> Jobs::Hold(const JobId& job, const std::string& key, Resolution resolution) {
  if (job.empty()) return resolution;
  if (resolution.verdict && job.spans_nodes() && !Held(job, key)) {
    const std::optional<Resolution> agreed = Agreed(job, key, resolution);
    if (agreed && !resolution.verdict->pinned()) resolution = *agreed;
  }
  const std::lock_guard lock(mutex_);
  HONE_ASSIGN_OR_RETURN(Job* const state, Touch(job));
  if (held_ >= kMaxHeld && !state->held.contains(key)) return TooManyHeld();
  const auto [held, first] = state->held.try_emplace(key, resolution);
  if (first) ++held_;
  if (!first && (held->second.verdict || !resolution.verdict)) return held->second;
  held->second = resolution;
  if (resolution.source == v1::SOURCE_TUNED) held->second.source = v1::SOURCE_CACHE;
  return resolution;
}

StatusOr<Jobs::Membership> Jobs::Join(const std::string& job) {
  if (job.empty()) return BadInput("a job needs a name");
  const std::lock_guard lock(mutex_);
  HONE_ASSIGN_OR_RETURN(Job* const state, Touch({.name = job, .local = true}));
  ++state->members;
  return Membership(state, [this, state](void*) {
    const std::lock_guard leaving(mutex_);
    if (--state->members == 0) held_ -= std::exchange(state->routes, {}).size();
    state->last_seen = Clock::now();
  });
}

StatusOr<std::optional<v1::RouteResponse>> Jobs::Route(const JobId& job, const std::string& key,
                                                       const v1::RouteRequest& request,
                                                       const v1::RouteResponse& latest) {
  if (job.empty()) return latest;
  std::optional<v1::RouteResponse> decision;
  if (IsDecision(latest.standing())) decision = latest;
  std::unique_lock lock(mutex_);
  HONE_ASSIGN_OR_RETURN(Routing * route, RoutingOf(job, key));
  if (const std::string period = PeriodOf(request); job.spans_nodes() && !route->decision) {
    const bool ruled_out = route->undecided_in == period;
    lock.unlock();
    const auto agreed = ruled_out ? v1::RouteResponse() : AgreedRoute(job, key + period, decision);
    lock.lock();
    HONE_ASSIGN_OR_RETURN(route, RoutingOf(job, key));
    if (agreed) decision = IsDecision(agreed->standing()) ? agreed : std::nullopt;
    if (agreed && !decision) route->undecided_in = period;
  }
  if (!route->decision) route->decision = std::move(decision);
  if (route->decision)
    return request.clock() > route->undecided_until ? route->decision : std::nullopt;
  route->undecided_until = std::max(route->undecided_until, request.clock());
  return IsDecision(latest.standing()) ? std::nullopt : std::optional(latest);
}

bool Jobs::HasDecided(const JobId& job, const std::string& key) {
  const std::lock_guard lock(mutex_);
  const StatusOr<Routing*> route = RoutingOf(job, key);
  return route.ok() && (*route)->decision;
}

// None if the node is on its own.
std::optional<v1::RouteResponse> Jobs::AgreedRoute(
    const JobId& job, const std::string& name, const std::optional<v1::RouteResponse>& decision) {
  v1::RouteResponse agreed;
  agreed.set_standing(v1::STANDING_QUEUED);
  const std::string bytes =
      fleet_.Agree(IdOfJob(job.name), name, decision.value_or(agreed).SerializeAsString());
  if (bytes.empty() || !agreed.ParseFromString(bytes)) return std::nullopt;
  return agreed;
}

void Jobs::Tidy() {
  std::vector<std::string> spanning;
  const std::lock_guard lock(mutex_);
  std::erase_if(jobs_, [&](const auto& entry) {
    const Job& job = entry.second;
    const bool ended = job.members == 0 && Clock::now() - job.last_seen > linger_;
    if (ended) held_ -= job.held.size() + job.routes.size();
    if (!ended && job.spans_nodes) spanning.push_back(entry.first);
    return ended;
  });
  fleet_.KeepJobs(std::move(spanning));
}

StatusOr<Jobs::Job*> Jobs::Touch(const JobId& id) {
  const std::string name = IdOfJob(id.name);
  if (jobs_.size() >= kMaxJobs && !jobs_.contains(name))
    return Error(Code::kResourceExhausted, "there are {} jobs already", jobs_.size());
  Job& job = jobs_[name];
  job.last_seen = Clock::now();
  job.spans_nodes = job.spans_nodes || id.spans_nodes();
  return &job;
}

StatusOr<Jobs::Routing*> Jobs::RoutingOf(const JobId& job, const std::string& key) {
  HONE_ASSIGN_OR_RETURN(Job* const state, Touch(job));
  if (held_ >= kMaxHeld && !state->routes.contains(key)) return TooManyHeld();
  const auto [place, first] = state->routes.try_emplace(key);
  if (first) ++held_;
  return &place->second;
}

}  // namespace hone::server
