#pragma once

#include <filesystem>
#include <map>
#include <memory>
#include <mutex>
#include <set>
#include <string>

#include "base/event.h"
#include "base/numbers.h"
#include "hone/worker/worker.pb.h"
#include "server/worker/process_pauser.h"
#include "tuning/family/family.h"

namespace hone::server {

// The argument that makes the daemon's program a worker. A word for `ps` follows it.
inline constexpr std::string_view kWorkerFlag = "--worker";

inline constexpr const char* kCompilingRole = "compile";
inline std::string MeasuringRole(const std::string& device) { return "measure " + device; }

// Callers' code has workers of its own, whose roles end in this.
inline constexpr std::string_view kConfined = " confined";
inline std::string RoleFor(const FamilyCode& code, std::string role) {
  return code.submission ? role.append(kConfined) : role;
}

// Whether a failed Verify has left its worker fit for the next candidate.
bool LeftUnharmed(const Status& failure);

// Whether a call's worker got SIGTERM, SIGINT or SIGHUP, which no candidate causes. SIGKILL is not
// among them: a candidate can bring on the OOM killer.
bool WasToldToEnd(const Status& failure);

// The workers that are alive, and the device that each has opened. Thread-safe.
class Census {
 public:
  void Enter(pid_t worker, const std::string& device);
  void Leave(pid_t worker);

  int64_t All() const;
  int64_t On(const std::string& device) const;

 private:
  mutable std::mutex mutex_;
  std::map<pid_t, std::string> devices_;  // Guarded by mutex_.
};

// A worker process, as the daemon sees it. Used by one thread at a time.
class Worker {
 public:
  Worker(pid_t pid, UniqueFd channel, std::filesystem::path folder, const Event& stopping,
         Census& census);
  ~Worker();  // Kills it and its children, and removes any folder.

  // Returns the worker's reply or its error, or else ends the process and fails with
  //   kDeadlineExceeded  if the deadline passed,
  //   kAborted           if something outside killed it, which says nothing about the request,
  //   kInternal          if it crashed,
  //   kUnavailable       if the daemon is stopping.
  // While `pauser` is applied, the process stops and so does its deadline.
  StatusOr<worker::Reply> Call(const worker::Request& request, Seconds deadline, int attached = -1,
                               ProcessPauser* pauser = nullptr);

  bool alive() const;

 private:
  int Kill();

  pid_t pid_;  // Zero once reaped.
  UniqueFd channel_;
  const std::filesystem::path folder_;
  const Event& stopping_;
  Census& census_;
};

// Starts workers, and keeps idle ones for a while. It must outlive them. Thread-safe.
// Callers bound the number of workers: each holds one at a time.
class WorkerPool {
 public:
  WorkerPool(worker::Confinement confinement, const Event& stopping)
      : confinement_(std::move(confinement)), stopping_(stopping) {}

  // An idle worker that has had this role, such as "measure cpu", or else a new one.
  StatusOr<std::unique_ptr<Worker>> Take(const std::string& role);
  void GiveBack(const std::string& role, std::unique_ptr<Worker> worker);
  bool HasIdle(const std::string& role);

  // The workers whose roles name this GPU are to see no other.
  void Isolate(const std::string& gpu);

  // One call on a borrowed worker, made again if something outside kills it.
  StatusOr<worker::Reply> Call(const std::string& role, const worker::Request& request,
                               Seconds deadline, int attached = -1,
                               ProcessPauser* pauser = nullptr);

  // Ends the workers that have been idle this long, which frees their GPU memory.
  void RetireIdle(Seconds age);
  void Retire(const std::string& role);  // Likewise, all idle ones of this role.

  const Census& census() const { return census_; }

 private:
  struct Idle {
    std::unique_ptr<Worker> worker;
    Clock::time_point since;
  };

  StatusOr<std::unique_ptr<Worker>> Start(const std::string& role);

  const worker::Confinement confinement_;
  const Event& stopping_;
  Census census_;
  std::mutex mutex_;
  std::multimap<std::string, Idle> idle_;  // Guarded by mutex_.
  std::set<std::string> isolated_;         // Guarded by mutex_.
};

}  // namespace hone::server
