#include "server/devices/devices.h"

#include <algorithm>

#include "kernels/measure/device.h"
#include "tuning/family/placement.h"
#include "tuning/problem/text.h"
#include "tuning/verdict/select.h"

namespace hone::server {
namespace {

constexpr int64_t kContextBytes = 640 << 20;  // A worker's CUDA context, which no limit covers.
constexpr std::chrono::seconds kReadingsLast(1);

// The monitor reads it as that card.
std::string MachineId(const std::string& card, bool several) {
  return fmt::format("machine-{}{}", card, several ? "#several" : "");
}

bool ShareVerdicts(const v1::Device& one, const v1::Device& other) {
  const auto text = [](const v1::Device& of) {
    return MakeKey({}, of.environment(), "", v1::TIMING_MODE_COLD).id();
  };
  return &one == &other || text(one) == text(other);
}

}  // namespace

Devices::Devices(v1::ListDevicesResponse all, const Config& config, const Monitor& monitor,
                 const Log& log, const Event& stopping)
    : all_(std::move(all)),
      monitor_(monitor),
      turns_(log, stopping),
      memory_limit_bytes_(config.memory_limit_mib == 0 ? INT64_MAX : config.memory_limit_mib << 20),
      memory_reserve_bytes_(config.memory_reserve_mib << 20),
      background_memory_share_(config.background_memory_share),
      allow_exclusive_(config.allow_exclusive) {
  for (const v1::Device& card : cards()) AddMachine(MachineId(card.id(), false), {&card}, config);
  for (const std::string& id : all_.preferred())
    preferred_.push_back(&*std::ranges::find(all_.devices(), id, &v1::Device::id));
  if (preferred_.size() > 1) AddMachine(MachineId(all_.preferred(0), true), preferred_, config);
}

// The settings that shape a call's transfers are part of what a placement is measured under.
void Devices::AddMachine(const std::string& id, std::vector<const v1::Device*> cards,
                         const Config& config) {
  std::vector<v1::Environment> environments(cards.size());
  std::ranges::transform(cards, environments.begin(), &v1::Device::environment);
  Machine& machine = machines_[id] = {{}, std::move(cards)};
  machine.device.set_id(id);
  v1::Environment& environment = *machine.device.mutable_environment() =
      MachineOf(cpu().environment(), environments);
  (*environment.mutable_versions())["serving"] = fmt::format(
      "streams={},batch={},dynamic={},unified={},compression={}",
      config.enable_async_execution ? config.stream_count : 1, config.batch_size,
      config.dynamic_batch_sizing, config.enable_unified_memory, config.enable_memory_compression);
}

StatusOr<const v1::Device*> Devices::Select(const v1::DeviceSelector& selector) {
  const StatusOr<const v1::Device*> named = SelectDevice(all_, selector);
  if (!named.ok() && !selector.uuid().empty()) missed_ = true;
  HONE_RETURN_IF_ERROR(named.status());
  const v1::Device* const device = *named;
  if (device == &cpu()) return device;
  const bool any_of_several = !NamesCard(selector) && preferred_.size() > 1;
  if (selector.kind() == v1::DEVICE_KIND_MACHINE)
    return &machines_.at(MachineId(device->id(), any_of_several)).device;
  return any_of_several ? &LeastLoaded() : device;
}

const std::vector<const v1::Device*>& Devices::CardsOf(const v1::Device& machine) const {
  return machines_.at(machine.id()).cards;
}

// Equal cards with equal loads take turns, since a call is not queued yet when it is given its
// card.
const v1::Device& Devices::LeastLoaded() {
  std::multimap<int64_t, const v1::Device*> by_load;
  for (const v1::Device* card : preferred_) {
    const int64_t busy = Lately(card->id()).busy == true ? 1 : 0;
    by_load.emplace(turns_.Load(card->id()) + busy, card);
  }
  const auto [least, first] = *by_load.begin();
  std::vector<const v1::Device*> tied;
  for (const auto& [load, card] : by_load) {
    if (load == least && ShareVerdicts(*card, *first)) tied.push_back(card);
  }
  const std::lock_guard lock(mutex_);
  return *tied[selections_++ % tied.size()];
}

DeviceState Devices::Lately(const std::string& device) {
  std::unique_lock lock(mutex_);
  Reading& reading = readings_[device];
  if (Clock::now() < reading.until) return reading.state;
  lock.unlock();
  const DeviceState state = monitor_.Read(device);
  lock.lock();
  reading = {state, Clock::now() + kReadingsLast};
  return state;
}

int64_t Devices::FreeBytes(const v1::Device& card) {
  const int64_t free = Lately(card.id()).free_bytes.value_or(card.memory_bytes());
  return std::min(free - ReserveBytes(card.id()), memory_limit_bytes_);
}

v1::ListDevicesResponse Devices::WithCeilings() const {
  v1::ListDevicesResponse listed = all_;
  for (v1::Device& device : *listed.mutable_devices()) {
    if (const auto ceilings = CeilingsOf(device.id())) *device.mutable_ceilings() = *ceilings;
  }
  return listed;
}

std::vector<std::string> Devices::EqualTo(const v1::Device& device) const {
  std::vector<std::string> equal = {device.id()};
  for (const v1::Device& other : all_.devices()) {
    if (other.id() != device.id() && ShareVerdicts(device, other)) equal.push_back(other.id());
  }
  return equal;
}

Status Devices::CheckTunable(const std::string& device) const {
  const DeviceState state = monitor_.Read(device);
  const auto listed = std::ranges::find(all_.devices(), device, &v1::Device::id);
  const bool mps = listed != all_.devices().end() && listed->mps();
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

std::optional<v1::Ceilings> Devices::CeilingsOf(const std::string& device) const {
  const std::lock_guard lock(mutex_);
  const auto found = ceilings_.find(device);
  return found == ceilings_.end() ? std::nullopt : std::optional(found->second);
}

void Devices::SetCeilings(const std::string& device, const v1::Ceilings& ceilings) {
  const std::lock_guard lock(mutex_);
  ceilings_[device] = ceilings;
}

int64_t Devices::BackgroundBytes(const std::string& device) const {
  const auto card = std::ranges::find(cards(), device, &v1::Device::id);
  if (card == cards().end()) return memory_limit_bytes_;
  const double share = background_memory_share_ * static_cast<double>(card->memory_bytes());
  return std::min(static_cast<int64_t>(share), memory_limit_bytes_);
}

int64_t Devices::ReserveBytes(const std::string& device) const {
  return device == kernels::kCpuId ? 0 : memory_reserve_bytes_;
}

}  // namespace hone::server
