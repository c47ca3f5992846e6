#pragma once

#include "server/observe/counters.h"
#include "server/observe/log.h"
#include "server/schedule/scheduler.h"
#include "server/worker/worker_measurer.h"

namespace hone {

// A query that has been checked.
struct Question {
  Subject subject;
  std::string device;
  v1::Constraints constraints;
  v1::Level level;
};

// Answers queries from the store, and tunes what the store lacks. Thread-safe.
class Resolver {
 public:
  // All that it refers to must outlive it.
  struct Parts {
    const Registry& registry;
    const v1::ListDevicesResponse& devices;
    Store& store;
    Machinery machinery;
    Counters& counters;
    const Log& log;
    v1::Level level;  // For queries that name none.
  };

  explicit Resolver(const Parts& parts) : parts_(parts) {}

  StatusOr<Question> Check(const v1::Query& query) const;

  // As service.proto describes them.
  StatusOr<v1::Answer> Tune(const v1::TuneRequest& request, const Caller& caller);
  StatusOr<v1::Answer> Resolve(const Question& question, v1::OnMiss on_miss, const Caller& caller);
  StatusOr<v1::ExplainResponse> Explain(const v1::Query& query);

  bool idle() const { return scheduler_.idle(); }

 private:
  struct Order {
    Question question;
    std::string requested_by;
    std::optional<Seconds> budget;
    bool force = false;
  };

  StatusOr<Scheduler::Ticket> Schedule(const Order& order);
  Status Measure(const Order& order, Flight& flight) const;
  StatusOr<v1::Answer> Answer(const Question& question, v1::Source source) const;

  const Parts parts_;
  Scheduler scheduler_;
};

}  // namespace hone
