#pragma once

#include <condition_variable>
#include <deque>
#include <future>
#include <thread>

#include "config/config.h"
#include "server/artifacts/local_artifacts.h"
#include "server/log/log.h"

namespace hone::server {

// Moves artifacts between the local folder and the fleet. It has threads and connections of its
// own, since verdicts must not queue behind megabytes. Until it is started it does nothing.
// Thread-safe.
class ArtifactSync {
 public:
  // All that these refer to must outlive it.
  ArtifactSync(const Config& config, LocalArtifacts& local, const Log& log)
      : config_(config), local_(local), log_(log) {}

  // Joins the fleet that the settings name, and begins by publishing what that lacks.
  void Start();

  // Brings the artifact into the local folder, if the fleet has it and answers in time.
  void Fetch(const std::string& id);

  // Likewise, all that the fleet's folder has.
  void FetchAll();

  // Returns at once, and keeps `lease` until it has tried.
  void Publish(const std::string& id, std::shared_ptr<void> lease);

  // Waits for what is queued. No other call may run meanwhile.
  void Stop() { publisher_ = {}; }

 private:
  // One thread's connection. After a failure it rests for a while, and does nothing.
  class Line;

  void RunFetches(const std::stop_token& stop);
  void RunPublishing(const std::stop_token& stop);

  const Config& config_;
  LocalArtifacts& local_;
  const Log& log_;

  std::mutex mutex_;  // Guards the queues and the flag.
  std::condition_variable_any queued_;
  std::deque<std::pair<std::string, std::promise<void>>> fetches_;  // Each is a waiting caller's.
  std::deque<std::pair<std::string, std::shared_ptr<void>>> fresh_;
  bool stalled_ = false;  // A fetch has outlasted its caller's patience, and has not ended.

  std::jthread fetcher_;
  std::jthread publisher_;
};

}  // namespace hone::server
