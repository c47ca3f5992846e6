#pragma once

#include <list>
#include <map>
#include <memory>
#include <thread>

#include "base/numbers.h"
#include "server/devices/monitor.h"
#include "server/schedule/allowance.h"
#include "server/schedule/flight.h"

namespace hone::server {

// A Scheduler decides when and where tunes run. It runs one at a time on each device, and one at a
// time for each key. A second request for a key joins the first one's tune, and gets its status.
//
// Tunes that a caller waits for go first, and among them those of the client that was served
// longest ago. A long one takes turns with other clients' tunes. Background tunes give way after
// any round. They move to an equal card if that is idle, and keep within an Allowance on a busy
// one. One client's background tunes run in the order of their payback. A tune that nobody wants
// any more is cancelled.
//
// It owns each task until that ends, and has one thread for each device, on which the work runs.
// Whatever the work refers to must last until Close returns.
//
// Thread-safe.
class Scheduler {
 public:
  enum class Urgency { kWhenIdle, kBackground, kWaiting };

  // Work calls this after each round, with its time on the device so far in this slice and whether
  // the round was disturbed. If that fails, the work returns the same status, and may be called
  // again.
  using Checkpoint = std::function<Status(Seconds device_time, bool disturbed)>;
  using Work = std::function<Status(const std::string& device, Flight&, const Checkpoint&)>;

  // Work returns this to be called again shortly, while its device serves others.
  static Status Elsewhere() { return absl::AbortedError("another node is tuning it"); }

  struct Task {
    std::string key;
    std::string bucket;                // Empty if it is in none.
    std::vector<std::string> devices;  // The one that was asked for, then its equals.
    std::string client;
    Work work;
    std::function<void()> then = {};  // Called once the work has succeeded and its key is free.
    bool joins = true;  // If false, it fails with kAlreadyExists rather than join another's tune.
    std::string label = {};  // Shown to those who can see what `owner` has.
    std::string owner = {};
    User user = {};
    std::vector<std::string> stand_ins = {};  // Equals that may run it while a caller waits, too.
    std::optional<double> payback = {};       // If it has none, it goes before those that have one.
  };

  // `monitor` must outlive this. Waiting tunes and the rest each have `max_queued` places, and
  // a user who is no administrator can take `max_for_user` in all.
  Scheduler(const Monitor& monitor, const Allowance::Terms& terms, size_t max_queued,
            size_t max_for_user = SIZE_MAX);
  ~Scheduler() { Close(); }

  // Lets running work reach a checkpoint, and starts no more.
  void Close();

  // Joins the tune of the task's key, or with `any_in_bucket` one of its bucket, and otherwise
  // queues the task and sets `began`. It then waits, and returns the work's status. It fails with
  // kResourceExhausted if the queue has no place, and with kCancelled if the caller leaves.
  Status Wait(Task task, bool any_in_bucket, const Caller& caller, bool& began);

  // As Wait, but it returns at once, and the work's status is lost.
  Status Enqueue(Task task, bool any_in_bucket, Urgency urgency);

  // Drops the tune that the task would join, if it is only queued, and only for its payback.
  void Withdraw(const Task& task, bool any_in_bucket);

  // The device counts as busy for the next few seconds. A program that waits for its host leaves
  // the card nearly idle, yet tunes slow it as much.
  void NoteUse(const std::string& device);

  // Adds to the device's allowance.
  void Earn(const std::string& device, Seconds time);

  // Keeps the tunes that nobody waits for off the device for so long. Returns when none runs there.
  void Vacate(const std::string& device, Seconds time);

  // Tunes that are queued or running, at this urgency or more.
  size_t Count(Urgency least = Urgency::kWhenIdle) const;

  // Fills in the tunes.
  void Describe(const User& viewer, v1::GetActivityResponse& activity) const;

 private:
  struct Entry {
    Task task;
    Flight flight;
    int waiters = 0;
    std::optional<Urgency> wanted;  // Apart from the waiters.
    bool running = false;
    Clock::time_point queued = Clock::now();
    std::optional<Clock::time_point> elsewhere_until;

    bool runnable() const {
      return !running && (!elsewhere_until || Clock::now() >= elsewhere_until);
    }
    const char* state() const;

    std::optional<Urgency> urgency() const { return waiters > 0 ? Urgency::kWaiting : wanted; }
  };
  struct Lane {
    Allowance allowance;
    std::optional<bool> busy = {};        // As last read.
    Clock::time_point in_use_until = {};  // By a program, whatever the monitor says.
    Clock::time_point vacant_until = {};
    std::shared_ptr<const Entry> running = {};
    std::jthread thread = {};
  };

  StatusOr<std::shared_ptr<Entry>> Join(Task task, bool any_in_bucket, Urgency urgency,
                                        bool& began);
  Lane& LaneOf(const std::string& device);
  Status CheckRoom(const User& user, bool waiting) const;
  void Serve(const std::string& device, Lane& lane, const std::stop_token& stop);
  void LookAt(const std::string& device, Lane& lane, std::unique_lock<std::mutex>& lock);
  std::shared_ptr<Entry> NextWaiting(const std::string& device) const;
  std::shared_ptr<Entry> NextBackground(const std::string& device, const Lane& lane) const;
  void Run(const std::shared_ptr<Entry>& entry, const std::string& device, Lane& lane,
           std::unique_lock<std::mutex>& lock);
  Status MayGoOn(const Entry& entry, const std::string& device, Seconds device_time,
                 bool disturbed) const;
  void ForgetIdleClients();

  const Monitor& monitor_;
  const Allowance::Terms terms_;
  const size_t max_queued_;
  const size_t max_for_user_;

  mutable std::mutex mutex_;  // Guards the rest, and each entry but for its work and flight.
  std::condition_variable_any changed_;
  int64_t changes_ = 0;
  bool closing_ = false;
  std::list<std::shared_ptr<Entry>> entries_;  // In order of arrival.
  std::map<std::string, int64_t> served_;      // By client: when its last tune began.
  std::map<std::string, Lane> lanes_;          // By device.
};

}  // namespace hone::server
