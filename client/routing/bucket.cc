#include "client/routing/bucket.h"

#include <absl/cleanup/cleanup.h>

#include <algorithm>

#include "client/routing/contest.h"
#include "kernels/launch/gpus.h"
#include "tuning/live/contest.h"

namespace hone::routing {
namespace {

constexpr size_t kKeptShapes = 64;
constexpr int64_t kHotCalls = 1000;  // After so many, a shape gets a tune and a contest of its own.
constexpr double kWorthAWaitUs = 500;  // About what fetching a plan takes.

// In routed calls. News comes at most a sixteenth of the bucket's age late.
int64_t PauseAfter(int64_t age) { return std::clamp<int64_t>(age / 16, 16, 16384); }

bool InCapture(const LibraryCall& call) {
  return call.gpu >= 0 && kernels::IsCapturing(call.stream());
}

}  // namespace

Bucket::Bucket(Services& services, const LibraryCall& call, std::optional<v1::Level> level,
               const Moment& now)
    : services_(services), exact_(!level), first_clock_(now.clock), shapes_(kKeptShapes) {
  const StatusOr<Problems> problems = ProblemsOf(call);
  row_.name = call.name;
  row_.problems = problems.value_or(Problems());
  routable_ = call.refusal.empty() && problems.ok();
  advice_.set_reason(problems.ok() ? std::string(call.refusal) : MessageOf(problems.status()));
  if (!routable_) return;

  advice_.set_reason("not tuned yet");
  contest_.set_checksum(Hash(services.library));
  v1::Problem& problem = *contest_.mutable_query()->mutable_problem();
  problem.set_operation(row_.name);
  (*problem.mutable_attributes())[exact_ ? "sizes" : "up_to"] = SizesText(call, level);
  (*problem.mutable_attributes())["call"] = Hash(Key(call, level).bytes()).substr(0, 16);
}

Outcome Bucket::Run(LibraryCall& call, const Moment& now, KernelsPtr kernels) {
  std::unique_lock lock(mutex_);
  const bool due = now.clock >= next_ask_;
  if (due) next_ask_ = now.clock + PauseAfter(now.clock - first_clock_);

  if (now.always) {
    kernels = Force(call, now);
  } else if (routable_) {
    Consult(call, now, due);
    if (decided()) kernels = nullptr;
    if (IsHones(call, now)) {
      const Shape& shape = Visit(call, now, due);
      kernels = shape.fitting();
      if (const std::shared_ptr<Bucket> own = shape.own) {
        lock.unlock();
        own->Run(call, now, std::move(kernels));
        return Outcome::kTakenByHone;
      }
    }
    // A graph's replays cost the host nothing, so only the device's time counts for them.
    if (kernels && !kernels->matches_default() && InCapture(call)) kernels = nullptr;
  }

  Count(call, kernels.get());
  const Outcome outcome = OutcomeSoFar();
  Status ran;
  const auto run = [&] {
    if (kernels) ran = kernels->Run(call);
    if (!kernels || !ran.ok()) call.RunRival();
  };
  if (due && !decided() && (routable_ || call.gpu >= 0)) {
    demand_.Time(call, run);
  } else {
    lock.unlock();
    run();
  }
  if (ran.ok()) return outcome;
  if (!lock) lock.lock();
  advice_.set_reason(MessageOf(ran));
  row_.runs_hone = false;
  return outcome;
}

void Bucket::Describe(std::vector<Row>& rows) {
  const std::lock_guard lock(mutex_);
  Row& row = rows.emplace_back(row_);
  row.calls = demand_.calls();
  row.queued = routable_ && !decided() && advice_.standing() != v1::STANDING_SKIPPED;
  if (const Demand::Sample* sample = demand_.Quickest(); sample != nullptr && row.rival_us == 0)
    row.rival_us = sample->time_us;
  if (!row.runs_hone) row.detail = advice_.reason();
  if (row.detail.empty())
    row.detail = "Hone's has won, but no shape has come again with a plan that fits";
  shapes_.ForEach([&](const std::string&, const std::shared_ptr<Shape>& shape) {
    if (shape->own) shape->own->Describe(rows);
  });
}

bool Bucket::decided() const { return IsDecision(advice_.standing()); }

// Nothing can be timed during a capture, so the tune's word stands there.
bool Bucket::IsHones(const LibraryCall& call, const Moment& now) const {
  const bool untimed = advice_.standing() == v1::STANDING_CONTEST && !now.in_job;
  return advice_.standing() == v1::STANDING_HONE || (untimed && InCapture(call));
}

Outcome Bucket::OutcomeSoFar() const {
  if (advice_.standing() == v1::STANDING_HONE) return Outcome::kTakenByHone;
  return decided() || !routable_ ? Outcome::kLeftToRival : Outcome::kOpen;
}

void Bucket::Consult(LibraryCall& call, const Moment& now, bool due) {
  if (now.wait && !decided() && !std::exchange(waited_, true)) {
    Settle(call, now);
    return;
  }
  if (due && !reply_.pending()) reply_.Ask(services_.tasks, now, RouteCall(call, now));
  const bool urgent = advice_.standing() == v1::STANDING_UNSPECIFIED && InCapture(call);
  if (const auto reply = reply_.Take(services_.tasks, now, urgent)) Hear(*reply);
  if (advice_.standing() != v1::STANDING_CONTEST || InCapture(call)) return;

  advice_.set_standing(v1::STANDING_QUEUED);
  if (const Status held = Contest(call, advice_.contest()); !held.ok()) {
    Hear(held);
  } else if (!now.in_job) {  // A rank hears the outcome when it next asks, as the others do.
    Hear(RouteCall(call, now)());
  }
}

// Ranks differ in how much of this they have to do, so only the last request is the job's.
void Bucket::Settle(LibraryCall& call, const Moment& now) {
  const auto prepare = [&] {
    const auto peek = RouteCall(call, {.wait = true});  // Whether a tune pays plays no part.
    HONE_ASSIGN_OR_RETURN(v1::RouteResponse standing, peek());
    if (IsDecision(standing.standing()) || standing.standing() == v1::STANDING_SKIPPED)
      return OkStatus();
    // The program's own work would disturb the tune.
    if (call.gpu >= 0 && !InCapture(call))
      HONE_RETURN_IF_ERROR(kernels::Synchronise(call.stream()));
    HONE_RETURN_IF_ERROR(services_.daemon->Tune(TopicOf(call)));
    HONE_ASSIGN_OR_RETURN(standing, peek());
    if (standing.standing() != v1::STANDING_CONTEST || InCapture(call)) return OkStatus();
    return Contest(call, standing.contest());
  };
  const Status prepared = prepare();
  Hear(prepared.ok() ? RouteCall(call, now)() : prepared);
}

Status Bucket::Contest(LibraryCall& call, const v1::Offer& offer) {
  HONE_ASSIGN_OR_RETURN(const KernelsPtr kernels,
                        services_.daemon->Fetch(TopicOf(call), v1::ON_MISS_FAIL));
  ++services_.contests;
  const absl::Cleanup ended = [&] { --services_.contests; };
  return HoldContest(offer, call, *kernels, services_.daemon->connection(), services_.gauge_maker);
}

std::function<StatusOr<v1::RouteResponse>()> Bucket::RouteCall(const LibraryCall& call,
                                                               const Moment& now) {
  v1::RouteRequest request;
  *request.mutable_contest() = contest_;
  if (now.in_job) {
    const Config& config = services_.daemon->connection().config();
    request.mutable_contest()->mutable_query()->set_job(config.job);
    request.mutable_contest()->mutable_query()->set_job_is_local(config.job_is_local);
  }
  request.set_clock(now.clock);
  request.set_waited(now.wait);
  request.set_calls_per_second(demand_.CallsPerSecond());
  if (decided())
    request.set_gained_seconds((row_.gained_us - std::exchange(reported_us_, row_.gained_us)) /
                               1e6);

  const Demand::Sample* const sample = decided() || now.wait ? nullptr : demand_.Quickest();
  Topic topic = sample != nullptr ? Topic{sample->problems, call.gpu, exact_} : TopicOf(call);
  if (sample != nullptr) request.set_time_us(sample->time_us);
  return [daemon = services_.daemon, request = std::move(request), topic = std::move(topic),
          starts = !decided()] { return daemon->Route(request, topic, starts); };
}

// A decision yields only to another.
void Bucket::Hear(const StatusOr<v1::RouteResponse>& reply) {
  if (decided() && !(reply.ok() && IsDecision(reply->standing()))) return;
  if (!reply.ok()) {
    advice_.set_standing(v1::STANDING_SKIPPED);
    advice_.set_reason(MessageOf(reply.status()));
    return;
  }
  const int64_t revision = std::max(advice_.revision(), reply->revision());
  if (IsDecision(reply->standing())) {
    if (reply->standing() != advice_.standing() || revision > advice_.revision())
      shapes_ = LruCache<std::shared_ptr<Shape>>(kKeptShapes);
    row_.rival_us = reply->rival_us();
    row_.hone_us = reply->hone_us();
  }
  advice_ = *reply;
  advice_.set_revision(revision);
}

Bucket::Shape& Bucket::ShapeOf(const LibraryCall& call) {
  const Key key(call);
  if (const auto* const known = shapes_.Find(key.bytes())) return **known;
  const auto shape = std::make_shared<Shape>();
  shapes_.Put(std::string(key.bytes()), shape);
  return *shape;
}

// The rival runs while a new shape's plan is on its way, unless Hone gains more than that takes.
Bucket::Shape& Bucket::Visit(LibraryCall& call, const Moment& now, bool due) {
  Shape& shape = ShapeOf(call);
  ++shape.calls;
  bool has_no_verdict = false;
  if (!shape.kernels && !shape.own) {
    if (!shape.fetched.pending() && (shape.calls == 1 || due)) {
      shape.fetched.Ask(services_.tasks, now, [daemon = services_.daemon, topic = TopicOf(call)] {
        return daemon->Fetch(topic, v1::ON_MISS_FAIL);
      });
    }
    const bool urgent = now.wait || row_.rival_us - row_.hone_us > kWorthAWaitUs || InCapture(call);
    if (const auto fetched = shape.fetched.Take(services_.tasks, now, urgent)) {
      shape.kernels = fetched->value_or(nullptr);
      has_no_verdict = absl::IsNotFound(fetched->status());
      if (!fetched->ok()) advice_.set_reason(MessageOf(fetched->status()));
    }
  }
  const bool hot = shape.calls == kHotCalls && shape.kernels && shape.kernels->borrowed();
  if ((hot || has_no_verdict) && !exact_) {
    shape.own = std::make_shared<Bucket>(services_, call, std::nullopt, now);
    shape.own->row_.rival_us = row_.rival_us;
    shape.own->row_.hone_us = row_.hone_us;
  }
  return shape;
}

KernelsPtr Bucket::Force(LibraryCall& call, const Moment& now) {
  if (row_.problems.empty()) return nullptr;
  KernelsPtr& forced = ShapeOf(call).forced;
  if (forced && (forced->tuned() || !now.wait)) return forced;
  const StatusOr<KernelsPtr> fetched =
      services_.daemon->Fetch(TopicOf(call), now.wait ? v1::ON_MISS_WAIT : v1::ON_MISS_BACKGROUND);
  if (!fetched.ok()) advice_.set_reason(MessageOf(fetched.status()));
  return forced = fetched.value_or(forced);
}

Topic Bucket::TopicOf(const LibraryCall& call) const {
  return {ProblemsOf(call).value_or(row_.problems), call.gpu, exact_};
}

void Bucket::Count(const LibraryCall& call, const Kernels* kernels) {
  demand_.Count(call.stands_for);
  // A shape whose plan is on its way leaves the bucket Hone's.
  row_.runs_hone = kernels != nullptr || (advice_.standing() == v1::STANDING_HONE &&
                                          advice_.reason().empty() && !row_.detail.empty());
  if (kernels == nullptr) return;
  row_.gained_us += std::max(row_.rival_us - row_.hone_us, 0.0);
  if (row_.detail != kernels->strategy()) row_.detail = kernels->strategy();
}

}  // namespace hone::routing
