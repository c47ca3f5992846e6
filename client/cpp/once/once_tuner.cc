#include "client/cpp/once/once_tuner.h"

#include <absl/cleanup/cleanup.h>

#include "client/cpp/transport/fork.h"
#include "kernels/launch/host_meter.h"
#include "tuning/problem/anchor.h"

namespace hone::internal {
namespace {

// A turn's report costs up to a millisecond, and drift shows only in reports.
constexpr std::chrono::milliseconds kShortTurn(250);
constexpr std::chrono::milliseconds kLongTurn(1000);
constexpr int kCallsOfShortTurn = 256;
constexpr int kSamplesOfTurn = 64;
constexpr int kSamplesOfMetering = 16;  // One of so many also has the CPU's use and counters.

int64_t Anchored(int64_t size, const Connection& connection) {
  const v1::Level level = connection.config().level;
  return Anchor(size, level == v1::LEVEL_UNSPECIFIED ? v1::LEVEL_BALANCED : level);
}

v1::ExploreRequest RequestFor(const Connection& connection, const std::string& operation,
                              const Shapes& shapes, const std::vector<std::string>& strategies) {
  v1::Problem problem;
  problem.set_operation(operation);
  double elements = 0;
  for (size_t i = 0; i < shapes.size(); ++i) {
    double product = 1;
    for (size_t j = 0; j < shapes[i].size(); ++j) {
      (*problem.mutable_attributes())[fmt::format("size{}.{}", i, j)] =
          std::to_string(Anchored(shapes[i][j], connection));
      product = std::min(product * static_cast<double>(shapes[i][j]), 1e18);
    }
    elements = std::min(elements + product, 1e18);
  }
  v1::ExploreRequest request;
  *request.mutable_query() = connection.QueryFor(std::move(problem));
  request.mutable_strategies()->Assign(strategies.begin(), strategies.end());
  request.set_elements(static_cast<int64_t>(elements));
  return request;
}

}  // namespace

// The call that ends a turn asks for the next. Calls that begin before the reply run the best.
class OnceTuner::Key {
 public:
  struct Ticket {
    std::string strategy;
    int64_t turn;  // Zero if the call is outside any.
    int64_t call;  // Its place in the turn.
  };

  Key(const Connection& connection, ExploreQueue& queue, v1::ExploreRequest request)
      : connection_(connection), queue_(queue), report_(std::move(request)) {
    best_ = report_.strategies().empty() ? "sequential" : report_.strategies(0);
  }

  StatusOr<Ticket> Begin() {
    std::unique_lock lock(mutex_);
    HONE_RETURN_IF_ERROR(TakeReply());
    while (turn_ == 0) {  // The first reply may be a pin.
      HONE_RETURN_IF_ERROR(asking() ? AwaitReply(lock) : AskHere(lock));
      HONE_RETURN_IF_ERROR(TakeReply());
    }
    if (asking() || begun_ == calls_) return Ticket{best_, 0, kSamplesOfTurn};
    return Ticket{report_.ran(), turn_, begun_++};
  }

  void End(const Ticket& ticket, bool succeeded, std::optional<v1::Sample> sample) {
    std::unique_lock lock(mutex_);
    ++ended_;
    if (!succeeded && ticket.turn == 0) {  // The best must not fail on and on, unreported.
      AwaitReply(lock).IgnoreError();
      TakeReply().IgnoreError();
    }
    if (asking() || (succeeded ? ticket.turn != turn_ : ticket.strategy != report_.ran())) {
      if (succeeded && ticket.strategy == best_) ++unreported_;
      return;
    }
    report_.set_calls(report_.calls() + 1);
    report_.set_failures(report_.failures() + (succeeded ? 0 : 1));
    if (sample && succeeded) *report_.add_samples() = *std::move(sample);
    const auto longest = report_.calls() < kCallsOfShortTurn ? kLongTurn : kShortTurn;
    if (succeeded && report_.calls() < calls_ && Clock::now() < since_ + longest) return;

    // A turn of one call is a long call, a process's first or a strategy's first. The reply is then
    // cheap beside it, may be the last chance to report, or may replace a slow best.
    const bool waits = !succeeded || report_.calls() == 1 || IsForkedChild();
    if (succeeded && report_.ran() == best_)
      report_.set_calls(report_.calls() + std::exchange(unreported_, 0));
    if (waits) {
      AskHere(lock).IgnoreError();
    } else {
      reply_ = queue_.Send(report_);
    }
  }

 private:
  bool asking() const { return reply_.valid(); }

  // This and the next fail only if the thread is interrupted.
  Status AskHere(std::unique_lock<ForkSafeMutex>& lock) {
    std::promise<ExploreQueue::Reply> promise;
    reply_ = promise.get_future();
    asker_ = getpid();
    const v1::ExploreRequest request = report_;
    lock.unlock();
    const ExploreQueue::Reply reply = connection_.Explore(request);
    promise.set_value(reply);
    lock.lock();
    return absl::IsCancelled(reply.status()) ? reply.status() : OkStatus();
  }

  // No reply comes to what a forked child's parent had asked.
  Status AwaitReply(std::unique_lock<ForkSafeMutex>& lock) {
    if (!asking()) return OkStatus();
    if (asker_ != getpid()) return AskHere(lock);
    const std::shared_future<ExploreQueue::Reply> reply = reply_;
    lock.unlock();
    const Status waited =
        WaitFor([&] { return "the daemon at " + connection_.address(); },
                [&](auto slice) { return reply.wait_for(slice) == std::future_status::ready; });
    lock.lock();
    return waited;
  }

  // Starts the next turn if the reply has come. Only a request that is refused fails: with no
  // daemon, the best so far runs.
  Status TakeReply() {
    if (!asking() || reply_.wait_for(Clock::duration::zero()) != std::future_status::ready)
      return OkStatus();
    const ExploreQueue::Reply next = std::exchange(reply_, {}).get();
    if (turn_ == 0 &&
        (absl::IsInvalidArgument(next.status()) || absl::IsFailedPrecondition(next.status())))
      return next.status();
    if (next.ok() && next->best() != best_) {
      best_ = next->best();
      unreported_ = 0;
    }
    report_.set_ran(next.ok() ? next->strategy() : best_);
    report_.clear_calls();
    report_.clear_failures();
    report_.clear_samples();
    ++turn_;
    begun_ = 0;
    // A process that has made few calls may end soon, and what it has not reported is lost.
    const bool explores = next.ok() && next->calls() > 0;
    calls_ = explores ? std::clamp<int64_t>(ended_, 1, next->calls()) : 4 * ended_ + 1;
    since_ = Clock::now();
    return OkStatus();
  }

  const Connection& connection_;
  ExploreQueue& queue_;
  ForkSafeMutex mutex_;        // Guards the rest.
  v1::ExploreRequest report_;  // Of this turn.
  std::shared_future<ExploreQueue::Reply> reply_;
  pid_t asker_ = 0;  // The process that last asked.
  std::string best_;
  int64_t unreported_ = 0;  // The best's calls outside any turn.
  int64_t turn_ = 0;
  int64_t calls_ = 0;  // That this turn has, unless its time is up first.
  int64_t begun_ = 0;
  int64_t ended_ = 0;  // In all turns.
  Clock::time_point since_;
};

OnceTuner::~OnceTuner() {
  if (IsForkedChild())
    std::ignore = queue_.release();  // NOLINT: its thread is not in this process.
}

Status OnceTuner::Execute(const std::string& operation, const Shapes& shapes, const Work& work,
                          const std::vector<std::string>& strategies) {
  std::string name = operation;
  for (const std::vector<int64_t>& shape : shapes) {
    name += '\n';
    for (const int64_t size : shape) {
      if (size < 0) return BadInput("{}: a size of {} is negative", operation, size);
      name += std::to_string(Anchored(size, connection_)) + ' ';
    }
  }
  for (const std::string& strategy : strategies) (name += '\0') += strategy;

  std::unique_lock lock(mutex_);
  const auto* const known = keys_.Find(name);
  std::shared_ptr<Key> key = known != nullptr ? *known : nullptr;
  if (!key) {
    key = std::make_shared<Key>(connection_, *queue_,
                                RequestFor(connection_, operation, shapes, strategies));
    keys_.Put(std::move(name), key);
  }
  lock.unlock();

  HONE_ASSIGN_OR_RETURN(const Key::Ticket ticket, key->Begin());
  thread_local const kernels::HostMeter kMeter;
  std::optional<kernels::HostMeter::Reading> start;
  if (ticket.call < kSamplesOfTurn)
    start =
        ticket.call % kSamplesOfMetering == 0 ? kMeter.Start() : kernels::HostMeter::StartClock();
  bool succeeded = false;
  const absl::Cleanup also_after_a_throw = [&] {
    key->End(ticket, succeeded, start ? std::optional(kMeter.Since(*start)) : std::nullopt);
  };
  const Status status = work(ticket.strategy);
  succeeded = status.ok();
  return status;
}

void OnceTuner::Clear() {
  const std::lock_guard lock(mutex_);
  keys_.EraseIf([](const auto&) { return true; });
}

}  // namespace hone::internal
