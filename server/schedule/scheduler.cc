#include "server/schedule/scheduler.h"

#include <algorithm>
#include <cmath>
#include <ranges>

namespace hone::server {
namespace {

constexpr std::chrono::milliseconds kLookEvery(100);

// A busy card alternates between its processes, so a job loses at most this much of a tune's time.
constexpr double kLostShare = 0.5;

constexpr Seconds kLongestTurn{2};  // Going on later costs the set-up again.

// A routed program asks about its calls at least this often, while it runs.
constexpr std::chrono::seconds kUseLasts(10);

constexpr int kMaxDescribed = 256;

Status GivingWay() { return absl::AbortedError("the tune gives way, and goes on later"); }

bool GoesOnLater(const Status& status) {
  return status == GivingWay() || status == Scheduler::Elsewhere();
}

bool Joins(const Scheduler::Task& task, const Scheduler::Task& queued, bool any_in_bucket) {
  return queued.key == task.key ||
         (any_in_bucket && !task.bucket.empty() && queued.bucket == task.bucket);
}

}  // namespace

Scheduler::Scheduler(const Monitor& monitor, const Allowance::Terms& terms, size_t max_queued,
                     size_t max_for_user)
    : monitor_(monitor), terms_(terms), max_queued_(max_queued), max_for_user_(max_for_user) {}

void Scheduler::Close() {
  std::unique_lock lock(mutex_);
  for (Lane& lane : std::views::values(lanes_)) lane.thread.request_stop();
  closing_ = true;
  lock.unlock();
  for (Lane& lane : std::views::values(lanes_)) lane.thread = {};
}

Status Scheduler::Wait(Task task, bool any_in_bucket, const Caller& caller, bool& began) {
  HONE_ASSIGN_OR_RETURN(const std::shared_ptr<Entry> entry,
                        Join(std::move(task), any_in_bucket, Urgency::kWaiting, began));
  const Status status = entry->flight.Follow(caller);
  const std::lock_guard lock(mutex_);
  --entry->waiters;
  if (!entry->urgency() && !entry->running) entries_.remove(entry);
  return status;
}

Status Scheduler::Enqueue(Task task, bool any_in_bucket, Urgency urgency) {
  bool began = false;
  return Join(std::move(task), any_in_bucket, urgency, began).status();
}

void Scheduler::Withdraw(const Task& task, bool any_in_bucket) {
  const std::lock_guard lock(mutex_);
  entries_.remove_if([&](const std::shared_ptr<Entry>& entry) {
    return Joins(task, entry->task, any_in_bucket) && entry->task.payback && !entry->running &&
           entry->waiters == 0;
  });
}

void Scheduler::NoteUse(const std::string& device) {
  const std::lock_guard lock(mutex_);
  if (!closing_) LaneOf(device).in_use_until = Clock::now() + kUseLasts;
}

void Scheduler::Earn(const std::string& device, Seconds time) {
  const std::lock_guard lock(mutex_);
  if (const auto lane = lanes_.find(device); lane != lanes_.end())
    lane->second.allowance.Earn(time, Clock::now());
}

void Scheduler::Vacate(const std::string& device, Seconds time) {
  std::unique_lock lock(mutex_);
  if (closing_) return;
  Lane& lane = LaneOf(device);
  lane.vacant_until = Clock::time_point::max();  // However long the running round takes.
  changed_.wait(lock, [&] { return !lane.running || lane.running->waiters > 0; });
  lane.vacant_until = Clock::now() + std::chrono::duration_cast<Clock::duration>(time);
}

size_t Scheduler::Count(Urgency least) const {
  const std::lock_guard lock(mutex_);
  return std::ranges::count_if(
      entries_, [&](const auto& entry) { return entry->running || entry->urgency() >= least; });
}

const char* Scheduler::Entry::state() const {
  if (running) return "running";
  if (elsewhere_until) return "in another daemon";
  if (waiters > 0) return "queued";
  return wanted == Urgency::kBackground ? "background" : "when idle";
}

void Scheduler::Describe(const User& viewer, v1::GetActivityResponse& activity) const {
  const std::lock_guard lock(mutex_);
  for (const bool running : {true, false}) {
    for (const std::shared_ptr<Entry>& entry : entries_) {
      if (entry->running != running || activity.tunes_size() == kMaxDescribed) continue;
      v1::TuneActivity& tune = *activity.add_tunes();
      if (viewer.Sees(entry->task.owner)) tune.set_label(entry->task.label);
      tune.set_device(entry->task.devices.front());
      tune.set_state(entry->state());
      tune.set_requested_by(entry->task.client);
      tune.set_waiters(entry->waiters);
      tune.set_seconds(Seconds(Clock::now() - entry->queued).count());
      entry->flight.Describe(tune);
    }
  }
}

Scheduler::Lane& Scheduler::LaneOf(const std::string& device) {
  const auto [place, is_new] = lanes_.try_emplace(device, Lane{{terms_, Clock::now()}});
  Lane& lane = place->second;
  if (is_new)
    lane.thread = std::jthread(
        [this, device, &lane](const std::stop_token& stop) { Serve(device, lane, stop); });
  return lane;
}

Status Scheduler::CheckRoom(const User& user, bool waiting) const {
  size_t alike = 0;
  size_t theirs = 0;
  for (const std::shared_ptr<Entry>& entry : entries_) {
    if ((entry->waiters > 0) == waiting) ++alike;
    if (entry->task.user.name == user.name) ++theirs;
  }
  if (alike >= max_queued_) {
    return Error(Code::kResourceExhausted,
                 "{} tunes are queued, which is server.max_queued_tunes; ask again later", alike);
  }
  if (theirs < max_for_user_ || user.role == Role::kAdmin) return OkStatus();
  return Error(Code::kResourceExhausted,
               "{} has {} tunes queued, which is access.max_user_tunes; ask again later", user.name,
               theirs);
}

StatusOr<std::shared_ptr<Scheduler::Entry>> Scheduler::Join(Task task, bool any_in_bucket,
                                                            Urgency urgency, bool& began) {
  const bool waiting = urgency == Urgency::kWaiting;
  const std::lock_guard lock(mutex_);
  if (closing_) return Stopping();
  auto found = std::ranges::find_if(
      entries_, [&](const auto& entry) { return Joins(task, entry->task, any_in_bucket); });
  began = false;
  if (found != entries_.end() && !task.joins) return absl::AlreadyExistsError("it is being tuned");
  if (found == entries_.end()) {
    HONE_RETURN_IF_ERROR(CheckRoom(task.user, waiting));
    for (const std::string& device : task.devices) LaneOf(device);
    began = true;
    served_.try_emplace(task.client, 0);
    found = entries_.insert(entries_.end(), std::make_shared<Entry>());
    (*found)->task = std::move(task);
  } else if ((*found)->task.payback) {
    (*found)->task.payback = task.payback;
  }
  if (waiting) {
    ++(*found)->waiters;
  } else {
    (*found)->wanted = std::max((*found)->wanted.value_or(urgency), urgency);
  }
  ++changes_;
  changed_.notify_all();
  return *found;
}

void Scheduler::Serve(const std::string& device, Lane& lane, const std::stop_token& stop) {
  std::unique_lock lock(mutex_);
  while (changed_.wait(lock, stop, [&] { return !entries_.empty(); }) && !stop.stop_requested()) {
    const int64_t seen = changes_;
    if (!NextWaiting(device)) LookAt(device, lane, lock);
    std::shared_ptr<Entry> entry = NextWaiting(device);
    if (!entry) entry = NextBackground(device, lane);
    if (entry) {
      Run(entry, device, lane, lock);
    } else {
      changed_.wait_for(lock, stop, kLookEvery, [&] { return changes_ != seen; });
    }
  }
}

void Scheduler::LookAt(const std::string& device, Lane& lane, std::unique_lock<std::mutex>& lock) {
  if (lane.busy == true && Clock::now() < lane.in_use_until) return;  // It would stay so.
  lock.unlock();
  const std::optional<bool> busy = monitor_.Read(device).busy;
  lock.lock();
  lane.busy = busy == false ? Clock::now() < lane.in_use_until : busy;
  if (lane.busy == false) lane.allowance.Refill(Clock::now());
}

std::shared_ptr<Scheduler::Entry> Scheduler::NextWaiting(const std::string& device) const {
  std::shared_ptr<Entry> next;
  for (const std::shared_ptr<Entry>& entry : entries_) {
    if (!entry->runnable() || entry->waiters == 0 ||
        (entry->task.devices.front() != device &&
         std::ranges::count(entry->task.stand_ins, device) == 0))
      continue;
    if (!next || served_.at(entry->task.client) < served_.at(next->task.client)) next = entry;
  }
  return next;
}

std::shared_ptr<Scheduler::Entry> Scheduler::NextBackground(const std::string& device,
                                                            const Lane& lane) const {
  const auto is_idle = [&](const std::string& other) { return lanes_.at(other).busy == false; };
  if (Clock::now() < lane.vacant_until || !lane.allowance.MayBegin(Clock::now())) return nullptr;
  const auto claim = [&](const Entry& entry) {
    return std::tuple(entry.wanted, -served_.at(entry.task.client),
                      entry.task.payback.value_or(INFINITY));
  };
  std::shared_ptr<Entry> next;
  for (const std::shared_ptr<Entry>& entry : entries_) {
    const std::vector<std::string>& devices = entry->task.devices;
    if (!entry->runnable() || entry->waiters > 0 || std::ranges::count(devices, device) == 0)
      continue;
    if (lane.busy == true &&
        (entry->wanted == Urgency::kWhenIdle || std::ranges::any_of(devices, is_idle)))
      continue;
    if (!next || claim(*entry) > claim(*next)) next = entry;
  }
  return next;
}

void Scheduler::Run(const std::shared_ptr<Entry>& entry, const std::string& device, Lane& lane,
                    std::unique_lock<std::mutex>& lock) {
  entry->running = true;
  served_[entry->task.client] = ++changes_;
  lane.running = entry;
  Seconds counted{};
  const std::stop_token stop = lane.thread.get_stop_token();
  const Checkpoint checkpoint = [&](Seconds device_time, bool disturbed) {
    const std::lock_guard checking(mutex_);
    if (stop.stop_requested()) return Stopping();
    // The monitor cannot tell a tune's work from another process's, but the tune's own probe can.
    const Seconds taken = device_time - std::exchange(counted, device_time);
    if (entry->waiters == 0 && (disturbed || lane.busy == true))
      lane.allowance.Spend(kLostShare * taken, Clock::now());
    return MayGoOn(*entry, device, device_time, disturbed);
  };
  lock.unlock();
  const Status status = entry->task.work(device, entry->flight, checkpoint);
  lock.lock();

  entry->running = false;
  lane.running.reset();
  entry->elsewhere_until.reset();
  if (status == Elsewhere()) entry->elsewhere_until = Clock::now() + kLookEvery;
  if (!GoesOnLater(status) || !entry->urgency()) {
    entries_.remove(entry);
    entry->flight.Finish(status);
  }
  ForgetIdleClients();
  ++changes_;
  changed_.notify_all();
  if (!status.ok() || !entry->task.then) return;
  lock.unlock();
  entry->task.then();
  lock.lock();
}

Status Scheduler::MayGoOn(const Entry& entry, const std::string& device, Seconds device_time,
                          bool disturbed) const {
  const std::shared_ptr<Entry> next = NextWaiting(device);
  if (entry.waiters > 0) {
    const bool turn_ends =
        device_time > kLongestTurn && next && next->task.client != entry.task.client;
    return turn_ends ? GivingWay() : OkStatus();
  }
  const Lane& lane = lanes_.at(device);
  const bool goes_on = entry.wanted && !next && Clock::now() >= lane.vacant_until &&
                       lane.allowance.MayGoOn(Clock::now()) &&
                       !(disturbed && entry.wanted == Urgency::kWhenIdle);
  return goes_on ? OkStatus() : GivingWay();
}

// A client that asks for one tune after another must not count as new each time.
void Scheduler::ForgetIdleClients() {
  if (served_.size() > 4 * max_queued_) {
    std::erase_if(served_, [&](const auto& client) {
      return std::ranges::none_of(
          entries_, [&](const auto& other) { return other->task.client == client.first; });
    });
  }
}

}  // namespace hone::server
