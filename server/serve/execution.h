#pragma once

#include "hone/worker/worker.pb.h"
#include "server/resolve/query.h"
#include "server/serve/residents.h"

namespace hone::server {

// The rows of a resident tensor that serve as one input.
struct ResidentPart {
  ResidentPtr resident;
  int64_t offset;
  int64_t bytes;
};
using ResidentInputs = std::map<int, ResidentPart>;  // By slot.

// A checked query and its data. All that it refers to must outlive it.
struct Execution {
  const v1::Query& sent;  // The message that `query` was made from.
  const CheckedQuery& query;
  v1::OnMiss on_miss;
  const ResidentInputs& residents;
  const SharedTensors& tensors;  // The residents' places are empty.
  bool profiled = true;
  bool wants_plan = false;  // In its answer.
};

// One device's part of an execution.
struct Lane {
  CheckedQuery query;  // About one of its batches.
  v1::Answer answer;   // Its plan has moved to the run.
  worker::Run run;
};

// The problem whose tensors an execution's shared memory holds.
v1::Problem WithoutResidents(v1::Problem problem, const ResidentInputs& residents);

}  // namespace hone::server
