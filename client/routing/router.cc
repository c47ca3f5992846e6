#include "client/routing/router.h"

#include <algorithm>

#include "kernels/launch/gpus.h"
#include "tuning/problem/text.h"

namespace hone::routing {
namespace {

constexpr size_t kKeptBuckets = 4096;
constexpr std::chrono::seconds kAskForRoomEvery(1);

}  // namespace

Router::Router(Connection connection, Options options)
    : options_(std::move(options)),
      level_(connection.config().level),
      in_job_(!connection.config().job.empty()),
      services_{std::make_shared<Daemon>(std::move(connection)), options_.library},
      buckets_(kKeptBuckets) {}

Outcome Router::Run(LibraryCall& call) {
  const Unrouted within;
  const kernels::GpuScope scope(call.gpu);
  if (within.nested() || !scope.status().ok()) {
    call.RunRival();
    return Outcome::kLeftToRival;
  }

  const Modes modes = modes_.load(std::memory_order_relaxed);
  if (modes.record) Record(call);
  if (call.gpu < 0 && call.refusal.empty() && !options_.routes_host)
    call.refusal = "the tensors are on the host";
  std::optional<Interruptible> by_signals;
  if (modes.wait && options_.interrupted) by_signals.emplace(options_.interrupted);
  const Moment now{++clock_, in_job_, modes.wait, modes.always};
  return BucketOf(call, now)->Run(call, now);
}

bool Router::insists() const {
  const Modes modes = modes_.load(std::memory_order_relaxed);
  return modes.wait || modes.always || modes.record;
}

// How much the library wants is unknown. It is not more than half of the card in one piece.
void Router::MakeRoom() {
  // A contest holds the device's turn, which the tune that is to end may be waiting for.
  if (services_.contests > 0 || Clock::now() < room_until_.load()) return;
  const StatusOr<kernels::GpuMemory> memory = kernels::CurrentGpuMemory();
  if (!memory.ok() || 2 * memory->free_bytes > memory->total_bytes) return;
  v1::MakeRoomRequest request;
  request.mutable_device()->set_uuid(kernels::CurrentGpu().value_or(""));
  const Status made = services_.daemon->connection().MakeRoom(request);
  room_until_ = Clock::now() + (absl::IsDeadlineExceeded(made) ? 60 : 1) * kAskForRoomEvery;
}

void Router::Wake() {
  services_.tasks.Add<v1::ListDevicesResponse>(
      [daemon = services_.daemon] { return daemon->connection().ListDevices(); });
}

std::vector<Row> Router::Rows() {
  std::vector<std::shared_ptr<Bucket>> buckets;
  std::unique_lock lock(mutex_);
  buckets_.ForEach([&](const std::string&, const auto& bucket) { buckets.push_back(bucket); });
  lock.unlock();
  std::ranges::sort(buckets, {}, &Bucket::first_clock);
  std::vector<Row> rows;
  for (const std::shared_ptr<Bucket>& bucket : buckets) bucket->Describe(rows);
  return rows;
}

std::shared_ptr<Bucket> Router::BucketOf(const LibraryCall& call, const Moment& now) {
  Key key(call, level_);
  key.Add(call.gpu);
  const std::lock_guard lock(mutex_);
  if (const auto* const known = buckets_.Find(key.bytes())) return *known;
  auto bucket = std::make_shared<Bucket>(services_, call, level_, now);
  buckets_.Put(std::string(key.bytes()), bucket);
  return bucket;
}

void Router::Record(const LibraryCall& call) const {
  for (const v1::Problem& problem : ProblemsOf(call).value_or(Problems()))
    options_.record(ProblemText(problem));
}

}  // namespace hone::routing
