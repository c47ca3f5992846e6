#include "server/serve/merger.h"

#include <algorithm>
#include <bit>
#include <ranges>

#include "tuning/problem/text.h"

namespace hone::server {
namespace {

v1::Query WithRows(const Execution& execution, const Joining::Rows& rows, int64_t count) {
  v1::Query sent = execution.sent;
  v1::Problem& problem = *sent.mutable_problem() =
      rows.resize(execution.query.instance.problem(), count);
  *problem.mutable_numerics() = execution.sent.problem().numerics();
  return sent;
}

std::string LineOf(const Execution& execution, const Joining::Rows& rows) {
  v1::Query sent = WithRows(execution, rows, 0);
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
  const std::optional<Joining::Rows>& rows = instance.joining().rows;
  if (!rows || instance.empty() || execution.on_miss == v1::ON_MISS_FAIL ||
      execution.residents.contains(0) ||
      std::ssize(execution.residents) != problem.inputs_size() - 1 || rows->count >= max_rows_)
    return executor_.Execute(execution, caller, true);

  const std::string name = LineOf(execution, *rows);
  Waiter self{execution, *rows};
  std::unique_lock lock(mutex_);
  std::deque<Waiter*>& line = lines_[name];
  line.push_back(&self);
  self.woken.wait(lock, [&] { return self.done || line.front() == &self; });
  if (self.done) return std::move(self.answer);

  std::vector<Waiter*> batch;
  for (int64_t count = 0;
       batch.size() < line.size() && (count += line[batch.size()]->rows.count) <= max_rows_;)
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
  for (Waiter* waiter : batch) waiter->answer = answer;
}

// Rows are repeated up to a power of two, so that few plans serve all loads. A batch never waits
// for its tune.
StatusOr<v1::Answer> Merger::RunMerged(Batch batch, const Caller& leader) {
  const Execution& first = batch.front()->execution;
  uint64_t count = 0;
  for (const Waiter* waiter : batch) count += waiter->rows.count;
  const v1::Query sent =
      WithRows(first, batch.front()->rows, static_cast<int64_t>(std::bit_ceil(count)));
  HONE_ASSIGN_OR_RETURN(const CheckedQuery query, checker_.CheckToExecute(sent, leader.user));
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

}  // namespace hone::server
