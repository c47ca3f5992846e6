#pragma once

#include <condition_variable>
#include <deque>
#include <future>
#include <thread>

#include "server/log/log.h"
#include "server/verdicts/verdict_admin.h"
#include "storage/shared/tier.h"

namespace hone::server {

// Keeps the store and a shared tier in step, on a thread of its own. Until it is started, and
// while the tier is out of reach, every call returns at once and the node is on its own.
// Thread-safe.
class Fleet {
 public:
  // The right to tune a key, or to make an artifact. It ends when it is destroyed, once what was
  // shared before that is published. The fleet must outlive it.
  using Claim = std::shared_ptr<void>;

  // All that these refer to must outlive it. Unasked, it fetches only the verdicts for `devices`,
  // unless it SharesOnlyWithStandIns.
  Fleet(const Config& config, storage::Store& store, VerdictAdmin& admin,
        const v1::ListDevicesResponse& devices, const Log& log);
  ~Fleet();  // Makes a last attempt to publish.

  // Fails only if the settings are wrong.
  Status Start();

  // Takes in the key's shared verdict, if it prevails. Returns whether the tier has answered.
  bool ReadThrough(const std::string& key);

  // Takes in all that it would fetch unasked, and waits for that a minute at most.
  void CatchUp();

  // Null if the node is on its own; kAlreadyExists while another node has the lease.
  StatusOr<Claim> Lease(const std::string& name);

  // Takes the key's lease and then reads through.
  StatusOr<Claim> Take(const std::string& key);

  // These return at once. Marked verdicts are not shared.
  void Share(const std::string& key);
  void ShareAll();

  // As Tier::Agree, for any text as the job and the name. Empty if the node is on its own.
  std::string Agree(const std::string& job, const std::string& name, std::string proposal);

  // The jobs whose agreements are to last, in place of the earlier ones. It returns at once.
  void KeepJobs(std::vector<std::string> jobs);

  void Describe(v1::GetStatsResponse& stats) const;

 private:
  using Task = std::function<Status()>;
  struct Due {
    bool publish = false;
    bool pull = false;
  };

  void Post(Task task);
  StatusOr<Claim> LeaseAnd(const std::string& name, Task then);
  template <typename Result>
  std::optional<Result> Ask(Seconds patience, std::function<StatusOr<Result>()> task);

  // These run on the fleet's thread.
  void Run(const std::stop_token& stop);
  void Note(const Status& outcome);
  StatusOr<std::unique_ptr<storage::Tier>> Open() const;
  Status Connect();
  Status Reconcile(storage::Tier& fresh);
  Status Poll();
  void Consider(const storage::VerdictRef& ref);
  Status Settle(const std::string& key, Due due);
  Status Publish(const std::string& key);
  Status Pull(const std::string& key);

  const Config& config_;
  storage::Store& store_;
  VerdictAdmin& admin_;
  const Log& log_;
  std::set<std::string> devices_;  // Their tags.
  std::atomic<int64_t> received_ = 0;
  std::atomic<int64_t> published_ = 0;

  // These are the thread's own.
  std::unique_ptr<storage::Tier> tier_;
  std::map<std::string, Due> backlog_;  // By key.

  mutable std::mutex mutex_;  // Guards the rest.
  std::condition_variable_any posted_;
  std::deque<Task> tasks_;  // Each is a waiting caller's, or a finished tune's.
  std::vector<std::string> jobs_;
  bool started_ = false;
  bool connected_ = false;
  std::string problem_;

  std::jthread thread_;
};

}  // namespace hone::server
