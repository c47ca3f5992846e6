#include "server/devices/probe.h"

#include <algorithm>

namespace hone::server {
namespace {

// A driver that is not persistent takes seconds for each GPU.
constexpr Seconds kProbeTimeout{120};
constexpr Seconds kLongestProbePause{300};

StatusOr<worker::Reply> ProbeWith(Worker& worker) {
  worker::Request request;
  request.mutable_probe();
  StatusOr<worker::Reply> reply = worker.Call(request, kProbeTimeout);
  return reply.ok() ? reply : Within("cannot list this machine's devices", reply.status());
}

// Each is shown to a worker of its own. One that belongs to another job is not found there either.
void AddHidden(WorkerPool& workers, const worker::Reply& first, v1::ListDevicesResponse& all) {
  std::vector<std::future<StatusOr<worker::Reply>>> replies;
  for (const std::string& id : first.hidden()) {
    workers.Isolate(id);
    replies.push_back(std::async(std::launch::async, [&]() -> StatusOr<worker::Reply> {
      HONE_ASSIGN_OR_RETURN(const std::unique_ptr<Worker> worker, workers.Take("probe " + id));
      return ProbeWith(*worker);
    }));
  }
  for (auto& each : replies) {
    const v1::ListDevicesResponse found = each.get().value_or(worker::Reply()).devices();
    all.mutable_unusable()->insert(found.unusable().begin(), found.unusable().end());
    if (found.devices_size() < 2) continue;
    *all.add_devices() = found.devices(0);
    all.mutable_devices()->SwapElements(all.devices_size() - 2,
                                        all.devices_size() - 1);  // The CPU is last.
  }
}

}  // namespace

StatusOr<Probed> Probe(WorkerPool& workers, bool keeps_worker) {
  HONE_ASSIGN_OR_RETURN(std::unique_ptr<Worker> worker, workers.Take("measure"));
  HONE_ASSIGN_OR_RETURN(const worker::Reply reply, ProbeWith(*worker));
  Probed probed{.devices = reply.devices()};
  AddHidden(workers, reply, probed.devices);
  probed.awaits_gpus = reply.has_driver() && probed.devices.devices_size() == 1 &&
                       !EnvironmentVariables().contains("CUDA_VISIBLE_DEVICES");
  if (keeps_worker)
    workers.GiveBack(MeasuringRole(reply.devices().devices(0).id()), std::move(worker));
  return probed;
}

DeviceWatch::DeviceWatch(WorkerPool& workers, const Probed& first)
    : workers_(workers), awaits_gpus_(first.awaits_gpus) {
  for (const v1::Device& device : first.devices.devices()) known_.insert(device.id());
}

bool DeviceWatch::HasFoundMore(bool missed) {
  missed_ = missed_ || missed;
  if (probing_.valid() && probing_.wait_for(Seconds()) == std::future_status::ready) {
    const Probed probed = probing_.get().value_or(Probed());
    found_ = std::ranges::any_of(probed.devices.devices(), [&](const v1::Device& device) {
      return !known_.contains(device.id());
    });
    pause_ = std::min(2 * pause_, kLongestProbePause);
    last_ = Clock::now();
  }
  if (!found_ && !probing_.valid() && (awaits_gpus_ || missed_) && Clock::now() - last_ > pause_) {
    missed_ = false;
    probing_ = std::async(std::launch::async, Probe, std::ref(workers_), false);
  }
  return found_;
}

}  // namespace hone::server
