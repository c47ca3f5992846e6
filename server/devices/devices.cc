#include "server/devices/devices.h"

#include <algorithm>

#include "kernels/measure/device.h"
#include "tuning/text.h"

namespace hone {
namespace {

constexpr int64_t kContextBytes = 640 << 20;  // A worker's CUDA context, which no limit covers.

}  // namespace

Devices::Devices(v1::ListDevicesResponse probed, const Config& config, const Monitor& monitor,
                 const Event& stopping)
    : all_(std::move(probed)),
      monitor_(monitor),
      stopping_(stopping),
      memory_limit_bytes_(config.memory_limit_mib == 0 ? INT64_MAX : config.memory_limit_mib << 20),
      memory_reserve_bytes_(config.memory_reserve_mib << 20),
      allow_exclusive_(config.allow_exclusive) {
  for (v1::Device& device : *all_.mutable_devices()) {
    if (device.id() == kCpuId || config.compiler_options.empty()) continue;
    (*device.mutable_environment()->mutable_versions())["options"] = config.compiler_options;
  }
}

v1::ListDevicesResponse Devices::WithCeilings() const {
  v1::ListDevicesResponse listed = all_;
  for (v1::Device& device : *listed.mutable_devices()) {
    if (const auto ceilings = CeilingsOf(device.id())) *device.mutable_ceilings() = *ceilings;
  }
  return listed;
}

std::vector<std::string> Devices::EqualTo(const v1::Device& device) const {
  const auto text = [](const v1::Device& of) {
    return MakeKey({}, of.environment(), "", v1::TIMING_MODE_COLD).id();
  };
  std::vector<std::string> equal = {device.id()};
  for (const v1::Device& other : all_.devices()) {
    if (other.id() != device.id() && text(other) == text(device)) equal.push_back(other.id());
  }
  return equal;
}

Status Devices::CheckTunable(const std::string& device) const {
  const DeviceState state = monitor_.Read(device);
  const bool mps = std::ranges::find(all_.devices(), device, &v1::Device::id)->mps();
  if ((state.exclusive || mps) && !allow_exclusive_) {
    return Error(Code::kFailedPrecondition,
                 "{} is {}; tune on another card, or set tuning.allow_exclusive", device,
                 mps ? "shared through MPS, where a candidate's fault would reach other processes"
                     : "in exclusive mode, where tuning would keep other processes out");
  }
  if (const int64_t free = state.free_bytes.value_or(INT64_MAX);
      free - kContextBytes < ReserveBytes(device)) {
    return Error(Code::kResourceExhausted,
                 "{} has {} MiB free, too little for a worker beside tuning.memory_reserve_mib",
                 device, free >> 20);
  }
  return OkStatus();
}

StatusOr<Devices::Turn> Devices::TakeTurn(const std::string& device) {
  std::unique_lock lock(mutex_);
  Queue& queue = queues_[device];
  turn_ended_.wait(lock, [&, ticket = queue.arrived++] { return queue.served == ticket; });
  lock.unlock();

  // The file is against other daemons, of any user.
  const std::shared_ptr<StatusOr<FileLock>> turn(new StatusOr<FileLock>(),
                                                 [this, &queue](const StatusOr<FileLock>* file) {
                                                   delete file;
                                                   const std::lock_guard ending(mutex_);
                                                   ++queue.served;
                                                   turn_ended_.notify_all();
                                                 });
  while (absl::IsAlreadyExists(
      (*turn = FileLock::Try(fmt::format("/tmp/hone-device-{}.lock", device), "")).status())) {
    if (stopping_.WaitFor(std::chrono::milliseconds(1))) return Stopping();
  }
  HONE_RETURN_IF_ERROR(turn->status());
  return Turn(turn);
}

std::optional<v1::Ceilings> Devices::CeilingsOf(const std::string& device) const {
  const std::lock_guard lock(mutex_);
  const auto found = ceilings_.find(device);
  return found == ceilings_.end() ? std::nullopt : std::optional(found->second);
}

void Devices::SetCeilings(const std::string& device, const v1::Ceilings& ceilings) {
  const std::lock_guard lock(mutex_);
  ceilings_[device] = ceilings;
}

int64_t Devices::ReserveBytes(const std::string& device) const {
  return device == kCpuId ? 0 : memory_reserve_bytes_;
}

}  // namespace hone
