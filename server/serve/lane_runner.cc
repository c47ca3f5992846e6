#include "server/serve/lane_runner.h"

#include <algorithm>
#include <future>
#include <ranges>

namespace hone::server {
namespace {

constexpr Seconds kStartAndCopies{120};  // What a call may take on top of its run.

// A caller's host code never shares a process with another's data.
std::string ServingRole(const FamilyCode& code, const std::string& device) {
  return RoleFor(code, fmt::format("serve {}{}", device,
                                   code.has_foreign_host_code() ? " " + code.checksum : ""));
}

}  // namespace

StatusOr<LaneRunner::Outcome> LaneRunner::Run(const Execution& execution,
                                              std::span<const Lane> lanes, bool trial) const {
  Devices& devices = resources_.devices;
  std::set<std::string> used;
  for (const Lane& lane : lanes) used.insert(lane.query.device.id());
  const auto purpose = trial ? Turns::Purpose::kMeasure : Turns::Purpose::kServe;
  HONE_ASSIGN_OR_RETURN(Turns::Turn turn, devices.turns().Take(used, purpose));
  const Clock::time_point start = Clock::now();
  std::vector<std::future<StatusOr<worker::Reply>>> others;
  for (const Lane& lane : lanes.subspan(1)) {
    others.push_back(
        std::async(std::launch::async, [&] { return RunLane(execution, lane, trial); }));
  }
  StatusOr<worker::Reply> reply = RunLane(execution, lanes.front(), trial);
  // A worker says when it lacks a resident tensor, as a new one does.
  if (absl::IsNotFound(reply.status()) && !execution.residents.empty()) {
    if (config_.enable_peer_access) {
      for (const v1::Device& card : devices.cards()) used.insert(card.id());
      turn.reset();
      HONE_ASSIGN_OR_RETURN(turn, devices.turns().Take(used, purpose));
    }
    HONE_RETURN_IF_ERROR(Supply(execution, lanes.front()));
    reply = RunLane(execution, lanes.front(), trial);
  }
  Outcome outcome;
  HONE_ASSIGN_OR_RETURN(outcome.replies.emplace_back(), std::move(reply));
  for (std::future<StatusOr<worker::Reply>>& other : others) {
    HONE_ASSIGN_OR_RETURN(outcome.replies.emplace_back(), other.get());
  }
  outcome.took = Clock::now() - start;
  const double start_us = 1e6 * Seconds(start.time_since_epoch()).count();
  for (worker::Reply& done : outcome.replies) {
    done.mutable_lane()->set_start_us(done.lane().start_us() - start_us);
    done.mutable_lane()->set_end_us(done.lane().end_us() - start_us);
  }
  return outcome;
}

void LaneRunner::ForgetDropped() const {
  for (const v1::Device& device : resources_.devices.all().devices()) {
    const std::string role = ServingRole({}, device.id());
    const StatusOr<Turns::Turn> turn =
        resources_.devices.turns().Take({device.id()}, Turns::Purpose::kServe);
    if (!turn.ok() || !resources_.workers.HasIdle(role)) continue;
    worker::Request request = RequestFor(device.id(), {});
    request.mutable_serving()->set_pool_bytes(0);
    const std::vector<uint64_t> ids = residents_.Ids();
    request.mutable_hold()->mutable_others()->Assign(ids.begin(), ids.end());
    // A worker that fails has ended, which frees them too.
    resources_.workers.Call(role, request, kStartAndCopies).IgnoreError();
  }
}

void LaneRunner::EndTrials() const {
  for (const v1::Device& device : resources_.devices.all().devices()) {
    if (!resources_.workers.HasIdle(MeasuringRole(device.id()))) continue;
    worker::Request request;
    request.mutable_close();
    resources_.workers.Call(MeasuringRole(device.id()), request, kStartAndCopies).IgnoreError();
  }
}

// Nothing is pooled on a card that others use, or where a caller's code could read what is left.
worker::Request LaneRunner::RequestFor(const std::string& device, const FamilyCode& code) const {
  worker::Request request = resources_.RequestFor(device);
  const bool shared = resources_.devices.Lately(device).processes.value_or(0) >
                      resources_.workers.census().On(device);
  worker::Serving& serving = *request.mutable_serving();
  serving.set_streams(config_.enable_async_execution ? static_cast<int>(config_.stream_count) : 1);
  serving.set_pool_bytes(shared || code.submission ? 0 : config_.memory_pool_size);
  serving.set_unified_memory(config_.enable_unified_memory &&
                             device != resources_.devices.cpu().id());
  serving.set_compressible_memory(config_.enable_memory_compression);
  serving.set_kept_modules(static_cast<int>(config_.kernel_cache_size));
  return request;
}

StatusOr<worker::Reply> LaneRunner::RunLane(const Execution& execution, const Lane& lane,
                                            bool trial) const {
  const std::string& device = lane.query.device.id();
  const FamilyCode& code = lane.query.instance.code();
  worker::Request request = RequestFor(device, code);
  *request.mutable_run() = lane.run;
  if (const std::optional<int> number = execution.tensors.number())
    request.mutable_run()->set_reused_memory(*number);
  return resources_.workers.Call(trial ? MeasuringRole(device) : ServingRole(code, device), request,
                                 config_.trial_timeout + kStartAndCopies, execution.tensors.fd());
}

Status LaneRunner::Supply(const Execution& execution, const Lane& lane) const {
  const std::string& device = lane.query.device.id();
  const std::vector<uint64_t> kept = residents_.Ids();
  worker::Request request = RequestFor(device, {});
  worker::Hold& hold = *request.mutable_hold();
  hold.mutable_others()->Assign(kept.begin(), kept.end());
  for (const ResidentPart& part : std::views::values(execution.residents)) {
    hold.set_id(part.resident->id);
    *hold.mutable_tensor() = part.resident->tensor;
    HONE_RETURN_IF_ERROR(
        resources_.workers
            .Call(ServingRole({}, device), request, kStartAndCopies, part.resident->memory.fd())
            .status());
    hold.add_others(part.resident->id);  // It may have been dropped since the call began.
  }
  if (!config_.enable_peer_access || device == resources_.devices.cpu().id()) return OkStatus();
  for (const worker::Run::Held& part : lane.run.held()) BorrowFromPeer(device, part);
  return OkStatus();
}

// If no peer has it, or the two cannot reach each other, the run copies it from the host.
void LaneRunner::BorrowFromPeer(const std::string& device, const worker::Run::Held& part) const {
  WorkerPool& workers = resources_.workers;
  for (const v1::Device& peer : resources_.devices.cards()) {
    if (peer.id() == device || !workers.HasIdle(ServingRole({}, peer.id()))) continue;
    worker::Request request = RequestFor(peer.id(), {});
    *request.mutable_lend() = part;
    const StatusOr<worker::Reply> lent =
        workers.Call(ServingRole({}, peer.id()), request, kStartAndCopies);
    if (!lent.ok()) continue;
    request = RequestFor(device, {});
    *request.mutable_borrow()->mutable_part() = part;
    request.mutable_borrow()->set_loan(lent->loan());
    if (workers.Call(ServingRole({}, device), request, kStartAndCopies).ok()) return;
  }
}

}  // namespace hone::server
