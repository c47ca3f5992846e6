#pragma once

#include <atomic>
#include <condition_variable>
#include <deque>
#include <future>
#include <thread>

#include "base/lru_cache.h"
#include "server/worker/pool.h"
#include "storage/store.h"
#include "tuning/family/registry.h"

namespace hone::server {

// Compiles each module once, on a pool of worker processes, and keeps it in the store. Thread-safe.
//
// What a caller waits for goes first. What is only prepared goes in order, and a bounded amount.
// What is compiled ahead goes last.
class ModuleCache {
 public:
  // What a module is compiled from and for. Unless it has an owner, `code` must outlive the cache.
  struct Target {
    const FamilyCode& code;
    const v1::Environment& environment;
    std::shared_ptr<const void> owner = {};
  };
  static Target TargetOf(const ProblemInstance& instance) {
    return {instance.code(), instance.environment(), instance.family()};
  }

  // `cpu` describes this machine's. Host code is built for all of its features, and so for no
  // other.
  ModuleCache(storage::Store& store, WorkerPool& workers, std::string cpu, int compilers,
              Seconds timeout);

  // Begins compiling those of the plans' modules that are not known, and returns at once.
  void Prepare(std::vector<v1::Plan> plans, const Target& target);

  // Lets idle compilers build the first few that are missing, for this search and later ones.
  void CompileAhead(std::vector<v1::Plan> plans, const Target& target);

  // Whether all of the plan's modules are compiled, or have just failed to.
  bool Has(v1::Plan plan, const Target& target) const;

  // No compiler runs while the result lives.
  ProcessPauser::Hold Pause() { return pauser_.Pause(); }

  // Fills in the hashes of the plan's modules. It waits only for those that are not yet compiled.
  Status Complete(v1::Plan& plan, const Target& target);

  // The completed plan with its images, for a worker. A damaged module is compiled anew.
  StatusOr<worker::Program> ProgramOf(v1::Plan plan, const Target& target);

  StatusOr<std::string> Image(const std::string& hash);

  // How long the plan's modules took, of those that were compiled lately.
  Seconds CompileTime(v1::Plan plan, const Target& target) const;

  // The beginning of what the compilers said of those that they have built.
  std::string CompilerLog(v1::Plan plan, const Target& target);

  // The hash of all that goes into a module.
  std::string RecipeOf(const v1::Module& module, const Target& target) const;

  int64_t compiles() const { return compiles_; }

 private:
  enum class Need : uint8_t { kNow, kSoon, kPerhaps };
  using FutureHash = std::shared_future<StatusOr<std::string>>;
  struct Job {
    std::string recipe;
    v1::Module module;
    std::shared_ptr<const FamilyCode> code;
    v1::Environment device;
    Need need;
    std::promise<StatusOr<std::string>> hash;
  };

  struct Outcome {
    Status status;
    Seconds took;
    Clock::time_point ended;
  };

  Status RecentError(const std::string& recipe) const;
  FutureHash Request(std::string recipe, const v1::Module& module, const Target& target, Need need);
  void Enqueue(Job job);
  bool MayStart() const;
  void CompileLoop(const std::stop_token& stop);
  StatusOr<std::string> Compile(const Job& job);

  storage::Store& store_;
  WorkerPool& workers_;
  const std::string cpu_;
  const size_t max_compilers_;
  const Seconds timeout_;
  std::atomic<int64_t> compiles_ = 0;
  ProcessPauser pauser_;

  mutable std::mutex mutex_;  // Guards the rest.
  std::condition_variable_any queued_;
  std::deque<Job> queue_;  // In the order of need.
  size_t running_ = 0;
  std::map<std::string, FutureHash> pending_;  // By recipe.
  LruCache<std::string> images_;               // By hash.
  mutable LruCache<Outcome> outcomes_;         // By recipe.
  std::vector<std::jthread> compilers_;        // Started as they are needed.
};

}  // namespace hone::server
