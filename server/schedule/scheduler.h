#pragma once

#include <map>
#include <memory>
#include <thread>

#include "server/schedule/flight.h"

namespace hone {

// Runs one tune at a time on each device, in order of arrival, and one at a time for each key.
// Thread-safe. Destroying it runs what is still queued.
class Scheduler {
 public:
  using Job = std::function<Status(Flight&)>;

  struct Ticket {
    std::shared_ptr<Flight> flight;
    bool began;  // The flight runs this job, not an earlier caller's.
  };

  // Joins the key's flight if there is one, and else queues `job` as that flight.
  // Fails with kResourceExhausted if too many are queued.
  StatusOr<Ticket> Join(const std::string& key, const std::string& device, Job job);

  bool idle() const;

 private:
  struct Lane {
    std::deque<std::pair<std::string, Job>> queue;  // By key.
    std::jthread thread;
  };

  void Work(Lane& lane, const std::stop_token& stop);

  mutable std::mutex mutex_;  // Guards the rest.
  std::condition_variable_any queued_;
  std::map<std::string, std::shared_ptr<Flight>> flights_;  // By key.
  std::map<std::string, Lane> lanes_;                       // By device.
};

}  // namespace hone
