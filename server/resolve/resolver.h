#pragma once

#include "server/resolve/check_results.h"
#include "server/resolve/daemon_tune.h"
#include "server/resolve/definitions.h"
#include "server/resolve/jobs.h"
#include "server/verdicts/inherited_verdicts.h"

namespace hone {

// A query that has been checked. It refers to the query, which must outlive it.
struct CheckedQuery {
  ProblemInstance instance;
  const v1::Device& device;
  const v1::Constraints& constraints;
  const v1::Problem& asked;
  JobId job;
  v1::Level level;
  User user;
  bool executes = false;                // It is Execute's, and so is asked again for each call.
  Statistics::Sums* counted = nullptr;  // Receives what its answer adds to the statistics.
  bool trial = false;                   // It is about a trial, which they leave out.
  bool accepts_stale = false;
  bool frozen = false;    // The request is, or the daemon.
  bool any_card = false;  // The request named none.
  double max_error = 0;   // Above zero if its precision is adaptive.
};

// Whether an error says only that there is no answer, and that none may be measured.
inline bool IsUnmeasured(const Status& status) {
  return absl::IsNotFound(status) || absl::IsPermissionDenied(status);
}

// Answers queries from the store, and tunes what the store lacks. Thread-safe.
class Resolver {
 public:
  // Makes the measurer for a query about a machine.
  using Placer = std::function<StatusOr<std::unique_ptr<DeviceMeasurer>>(CheckedQuery, Caller)>;

  // All that these refer to must outlive it, or for the placer last until Close.
  Resolver(const Config& config, const Registry& registry, Store& store,
           const InheritedVerdicts& inherited, Fleet& fleet, const ComputeResources& resources,
           Counters& counters, const Log& log, const Event& stopping, Placer placer);

  void Close() { scheduler_.Close(); }

  StatusOr<CheckedQuery> Check(const v1::Query& sent, const User& user) const;
  StatusOr<CheckedQuery> Check(const v1::Offer& offer, const User& user) const;

  // The same about some of its rows, or with zero about all, on that device.
  StatusOr<CheckedQuery> Part(const CheckedQuery& whole, int64_t rows,
                              const v1::Device& device) const;

  Status MayMeasure(const CheckedQuery& query) const;

  // The id of the key that is meant.
  StatusOr<std::string> KeyOf(const v1::Selection& selection, const User& user) const;

  // As service.proto describes them.
  StatusOr<v1::Answer> Tune(const v1::TuneRequest& request, const Caller& caller);
  StatusOr<v1::Answer> Resolve(const CheckedQuery& query, v1::OnMiss on_miss, const Caller& caller);
  StatusOr<v1::Answer> Choose(const v1::Offer& offer, const Caller& caller, ChooseStream stream);
  StatusOr<v1::ExplainResponse> Explain(const v1::Query& sent, const User& user);

  // The verdict that answers for exactly this problem: its key's, or one that it has inherited.
  VerdictPtr Exact(const ProblemInstance& instance) const;

  // From its verdict or its bucket's, or else kNotFound. It counts as no request.
  StatusOr<v1::Answer> Known(const CheckedQuery& query) const;

  // Tells the job's other nodes of the verdict that Known uses, for its key or for all of its
  // bucket.
  void ShareWithJob(const CheckedQuery& query, bool exact);

  // A tune that does nothing if by then its bucket has a verdict; with `exact`, if its key has.
  Scheduler::Task TaskFor(const CheckedQuery& query, const Caller& caller, bool exact = false,
                          const Budget& budget = {});

  // These queue a tune in the background, unless the answer must not change. They fail with
  // kResourceExhausted if the queue is full.
  Status TuneIfBorrowed(const CheckedQuery& query);  // If another key's verdict answers for it.
  Status RaceFinalists(const CheckedQuery& query, const v1::Strategy& slowed);

  // Resolve's answer, serialised. A request that was answered before costs a copy of the bytes.
  StatusOr<std::string> ResolveToBytes(const v1::ResolveRequest& request, const Caller& caller);

  // Call it when a module turns out to be lost, so that the next answer compiles it anew.
  void ForgetAnswers();

  Definitions& definitions() { return definitions_; }
  const DaemonTune::Parts& parts() const { return parts_; }
  Jobs& jobs() { return jobs_; }
  Scheduler& scheduler() { return scheduler_; }
  const Scheduler& scheduler() const { return scheduler_; }

 private:
  // Good for as long as the key, or the job, still has that verdict, and the heritage is unchanged.
  struct Repeatable {
    VerdictPtr verdict;
    int64_t inherited_changes;
    std::string answer;  // Packed by the verdict.
    size_t answer_size;
    Statistics::Entry counted;
  };

  using Describe = std::function<StatusOr<ProblemInstance>(const v1::Device&)>;

  StatusOr<CheckedQuery> Check(const v1::Query& sent, const User& user,
                               const v1::DeviceSelector& selector, const Describe& describe) const;
  VerdictPtr Answering(const JobId& job, const std::string& key);
  std::optional<Resolution> Find(const CheckedQuery& query) const;
  std::optional<Resolution> FindInJob(const CheckedQuery& query);
  Resolution Guess(const CheckedQuery& query) const;
  v1::Problem WithDefaults(const v1::Query& sent, const v1::Device& device) const;
  bool Suffices(const CheckedQuery& query) const;
  bool SufficesWithFleet(const CheckedQuery& query) const;
  Status CheckForce(const CheckedQuery& query) const;
  void Count(const CheckedQuery& query, bool hit) const;
  static DaemonTune::Order OrderFor(const CheckedQuery& query, std::string requested_by);
  StatusOr<v1::Answer> TuneForBucket(const CheckedQuery& query, const Caller& caller);
  Status TuneUnderLease(const CheckedQuery& query, const v1::Offer& offer, const VerdictPtr& before,
                        const Caller& caller, ChooseStream stream);
  VerdictPtr FindChoice(const v1::Problem& problem, const User& user) const;
  Scheduler::Task TaskFor(const v1::Device& device, DaemonTune::Order order);
  static bool WorthRetuning(const v1::Verdict& verdict);
  Status Retune(DaemonTune::Order order, const VerdictPtr& replaced, const v1::Device& device,
                Scheduler::Urgency urgency);
  void RetuneIfProvisional(const ProblemInstance& instance, const v1::Problem& asked,
                           const v1::Device& device);
  StatusOr<v1::Answer> ChooseFor(const CheckedQuery& query, const v1::Offer& offer,
                                 const Caller& caller, ChooseStream stream);
  StatusOr<v1::Answer> AnswerIfPassed(const CheckedQuery& query, const Resolution& resolution,
                                      v1::OnMiss on_miss, const Caller& caller);
  Status CheckInherited(const CheckedQuery& query, const Resolution& resolution,
                        const Caller& caller);
  Scheduler::Task CheckFor(const CheckedQuery& query, const v1::Strategy& strategy,
                           const Caller& caller);
  StatusOr<v1::Answer> HoldAndAnswer(const CheckedQuery& query, const Resolution& resolution);
  StatusOr<v1::Answer> Answer(const CheckedQuery& query, const Resolution& resolution);

  const Config& config_;
  const Registry& registry_;
  const InheritedVerdicts& inherited_;
  const Placer placer_;
  const v1::Level level_;  // For queries that name none.
  const Event& stopping_;
  Definitions definitions_;
  Catalog catalog_;
  Jobs jobs_;
  CheckResults checks_;
  const DaemonTune::Parts parts_;
  std::mutex repeatable_mutex_;
  LruCache<Repeatable> repeatable_;  // By the request's bytes. Guarded by repeatable_mutex_.
  Scheduler scheduler_;
};

}  // namespace hone
