#pragma once

#include "server/resolve/resolver.h"
#include "server/serve/residents.h"

namespace hone {

// The rows of a resident tensor that serve as one input.
struct ResidentPart {
  ResidentPtr resident;
  int64_t offset;
  int64_t bytes;
};
using ResidentInputs = std::map<int, ResidentPart>;  // By slot.

// A checked query and its data. All that it refers to must outlive it.
struct Execution {
  const v1::Query& query;
  const Question& question;
  v1::OnMiss on_miss;
  const ResidentInputs& residents;
  const SharedTensors& tensors;  // The residents' places are empty.
};

// Resolves executions and runs them in their device's serving worker, which trials never share.
// Thread-safe.
class Executor {
 public:
  // All that these refer to must outlive it.
  Executor(const Config& config, Resolver& resolver, const Machinery& machinery,
           const Residents& residents, Counters& counters)
      : config_(config),
        resolver_(resolver),
        machinery_(machinery),
        residents_(residents),
        counters_(counters) {}

  // Room for an execution's data.
  StatusOr<SharedTensors> NewTensors(const Question& question,
                                     const ResidentInputs& residents) const;

  // A resident input that the memory limit has no room for is taken in pieces, if its family can
  // join their results. With `insist`, so is one that finds too little memory free.
  StatusOr<v1::Answer> Execute(const Execution& execution, const Caller& caller, bool insist);

  // Has the workers free their copies of tensors that are no longer resident.
  void ForgetDropped();

 private:
  StatusOr<v1::Answer> RunWhole(const Execution& execution, const Caller& caller);
  StatusOr<v1::Answer> RunInPieces(const Execution& whole, const Caller& caller, int64_t rows_each);
  Status Deliver(const Execution& execution, const worker::Request& request);

  const Config& config_;
  Resolver& resolver_;
  const Machinery& machinery_;
  const Residents& residents_;
  Counters& counters_;
};

}  // namespace hone
