#include "server/serve/merger.h"

#include <algorithm>
#include <bit>
#include <ranges>

#include "tuning/problem/tensor.h"
#include "tuning/problem/text.h"

namespace hone {
namespace {

// A vector is one row.
int64_t RowsOf(const v1::Problem& problem) {
  return problem.inputs(0).shape_size() > 1 ? problem.inputs(0).shape(0) : 1;
}

v1::Query WithRows(const Execution& execution, int64_t rows) {
  v1::Query sent = execution.sent;
  v1::Problem& problem = *sent.mutable_problem() = execution.query.instance.problem();
  problem.clear_outputs();
  *problem.mutable_numerics() = execution.sent.problem().numerics();
  *problem.mutable_inputs(0) =
      MakeTensor(problem.inputs(0).dtype(), {rows, *problem.inputs(0).shape().rbegin()});
  return sent;
}

std::string LineOf(const Execution& execution) {
  v1::Query sent = WithRows(execution, 0);
  std::string line = ProblemText(sent.problem());
  for (const ResidentPart& part : std::views::values(execution.residents))
    line += fmt::format(" {}", part.resident->id);
  sent.clear_problem();
  return line + "\n" + execution.query.user.name + "\n" + sent.SerializeAsString();
}

}  // namespace

StatusOr<v1::Answer> Merger::Execute(const Execution& execution, const Caller& caller) {
  const ProblemInstance& instance = execution.query.instance;
  const v1::Problem& problem = instance.problem();
  if (!instance.joining().rows || instance.empty() || execution.on_miss == v1::ON_MISS_FAIL ||
      execution.residents.contains(0) ||
      std::ssize(execution.residents) != problem.inputs_size() - 1 || RowsOf(problem) >= max_rows_)
    return executor_.Execute(execution, caller, true);

  const std::string name = LineOf(execution);
  Waiter self{execution, RowsOf(problem)};
  std::unique_lock lock(mutex_);
  std::deque<Waiter*>& line = lines_[name];
  line.push_back(&self);
  self.woken.wait(lock, [&] { return self.done || line.front() == &self; });
  if (self.done) return std::move(self.answer);

  std::vector<Waiter*> batch;
  for (int64_t rows = 0;
       batch.size() < line.size() && (rows += line[batch.size()]->rows) <= max_rows_;)
    batch.push_back(line[batch.size()]);
  lock.unlock();
  Run(batch, caller);
  lock.lock();
  line.erase(line.begin(), line.begin() + std::ssize(batch));
  if (line.empty()) {
    lines_.erase(name);
  } else {
    line.front()->woken.notify_one();
  }
  for (Waiter* waiter : batch) {
    waiter->done = true;
    waiter->woken.notify_one();
  }
  return std::move(self.answer);
}

void Merger::Run(Batch batch, const Caller& leader) {
  if (batch.size() == 1) {
    batch.front()->answer = executor_.Execute(batch.front()->execution, leader, true);
    return;
  }
  StatusOr<v1::Answer> answer = RunMerged(batch, leader);
  if (absl::IsResourceExhausted(answer.status())) {
    // The leader's leaving must not end another's wait for a tune.
    const Caller staying{.name = leader.name,
                         .has_left = [] { return false; },
                         .on_progress = {},
                         .user = leader.user};
    Run(batch.first(batch.size() / 2), staying);
    Run(batch.subspan(batch.size() / 2), staying);
    return;
  }
  if (answer.ok()) answer->clear_plan();
  for (Waiter* waiter : batch) waiter->answer = answer;
}

// Rows are repeated up to a power of two, so that few plans serve all loads. A batch never waits
// for its tune.
StatusOr<v1::Answer> Merger::RunMerged(Batch batch, const Caller& leader) {
  const Execution& first = batch.front()->execution;
  uint64_t rows = 0;
  for (const Waiter* waiter : batch) rows += waiter->rows;
  const v1::Query sent = WithRows(first, static_cast<int64_t>(std::bit_ceil(rows)));
  HONE_ASSIGN_OR_RETURN(CheckedQuery query, resolver_.Check(sent, leader.user));
  query.executes = true;
  HONE_ASSIGN_OR_RETURN(const SharedTensors merged, executor_.NewTensors(query, first.residents));
  std::span<char> room = merged.tensors().front();
  for (size_t i = 0; !room.empty(); ++i) {
    const std::span<char> given = batch[i % batch.size()]->execution.tensors.tensors().front();
    const size_t bytes = std::min(given.size(), room.size());
    std::ranges::copy(given.first(bytes), room.begin());
    room = room.subspan(bytes);
  }

  HONE_ASSIGN_OR_RETURN(v1::Answer answer,
                        executor_.Execute({sent, query, v1::ON_MISS_BACKGROUND, first.residents,
                                           merged, first.profiled},
                                          leader, false));
  for (size_t slot = sent.problem().inputs_size(); slot < merged.tensors().size(); ++slot) {
    const char* from = merged.tensors()[slot].data();
    for (const Waiter* waiter : batch) {
      const std::span<char> to = waiter->execution.tensors.tensors()[slot];
      std::copy_n(from, to.size(), to.begin());
      from += to.size();
    }
  }
  return answer;
}

}  // namespace hone
