#include "server/schedule/scheduler.h"

namespace hone {
namespace {

constexpr size_t kMaxFlights = 4096;  // Hours of work.

}  // namespace

StatusOr<Scheduler::Ticket> Scheduler::Join(const std::string& key, const std::string& device,
                                            Job job) {
  const std::lock_guard lock(mutex_);
  if (const auto found = flights_.find(key); found != flights_.end()) {
    return Ticket{.flight = found->second, .began = false};
  }
  if (flights_.size() >= kMaxFlights) {
    return Error(Code::kResourceExhausted, "{} tunes are queued already; ask again later",
                 flights_.size());
  }
  Lane& lane = lanes_[device];
  lane.queue.emplace_back(key, std::move(job));
  if (!lane.thread.joinable()) {
    lane.thread = std::jthread([this, &lane](const std::stop_token& stop) { Work(lane, stop); });
  }
  queued_.notify_all();
  return Ticket{.flight = flights_[key] = std::make_shared<Flight>(), .began = true};
}

bool Scheduler::idle() const {
  const std::lock_guard lock(mutex_);
  return flights_.empty();
}

void Scheduler::Work(Lane& lane, const std::stop_token& stop) {
  std::unique_lock lock(mutex_);
  while (queued_.wait(lock, stop, [&] { return !lane.queue.empty(); })) {
    const auto [key, job] = std::move(lane.queue.front());
    lane.queue.pop_front();
    const std::shared_ptr<Flight> flight = flights_.at(key);
    lock.unlock();
    const Status status = job(*flight);
    lock.lock();
    flights_.erase(key);
    flight->Finish(status);
  }
}

}  // namespace hone
