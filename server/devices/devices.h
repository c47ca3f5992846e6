#pragma once

#include <atomic>
#include <map>
#include <mutex>
#include <ranges>

#include "config/config.h"
#include "hone/v1/messages.pb.h"
#include "server/devices/monitor.h"
#include "server/devices/turns.h"

namespace hone::server {

// The machine's devices, and the rules for using them. Thread-safe.
class Devices {
 public:
  // `monitor` and `stopping` must outlive this. `all` is from ConfigureCards.
  Devices(v1::ListDevicesResponse all, const Config& config, const Monitor& monitor, const Log& log,
          const Event& stopping);

  // As they were probed, without ceilings.
  const v1::ListDevicesResponse& all() const { return all_; }
  v1::ListDevicesResponse WithCeilings() const;
  const v1::Device& cpu() const { return *all_.devices().rbegin(); }
  auto cards() const {
    return std::ranges::subrange(all_.devices().begin(), all_.devices().end() - 1);
  }

  // The device that a request is about. If that names no card, it is the least loaded of the
  // preferred ones; or for a machine, the CPU with all of those. With no GPU, a machine is the CPU.
  StatusOr<const v1::Device*> Select(const v1::DeviceSelector& selector);
  const std::vector<const v1::Device*>& CardsOf(const v1::Device& machine) const;

  // Whether Select has been asked for an unknown card since this was last called.
  bool TakeMiss() { return missed_.exchange(false); }

  // The devices that share this one's verdicts, itself first.
  std::vector<std::string> EqualTo(const v1::Device& device) const;

  const Monitor& monitor() const { return monitor_; }

  // The monitor's reading, which may be a second old.
  DeviceState Lately(const std::string& device);

  // What a worker could allocate, by such a reading.
  int64_t FreeBytes(const v1::Device& card);

  // Fails, naming the reason, if a tune would harm other processes or has no room to start.
  Status CheckTunable(const std::string& device) const;

  Turns& turns() { return turns_; }

  std::optional<v1::Ceilings> CeilingsOf(const std::string& device) const;
  void SetCeilings(const std::string& device, const v1::Ceilings& ceilings);

  int64_t memory_limit_bytes() const { return memory_limit_bytes_; }
  int64_t BackgroundBytes(const std::string& device) const;  // The limit while nobody waits.
  int64_t ReserveBytes(const std::string& device) const;

 private:
  struct Machine {
    v1::Device device;
    std::vector<const v1::Device*> cards;
  };
  struct Reading {
    DeviceState state;
    Clock::time_point until;
  };

  void AddMachine(const std::string& id, std::vector<const v1::Device*> cards,
                  const Config& config);
  const v1::Device& LeastLoaded();

  const v1::ListDevicesResponse all_;
  std::vector<const v1::Device*> preferred_;
  std::map<std::string, Machine> machines_;  // By id: one for each card, and the preferred cards'.
  const Monitor& monitor_;
  Turns turns_;
  const int64_t memory_limit_bytes_;
  const int64_t memory_reserve_bytes_;
  const double background_memory_share_;
  const bool allow_exclusive_;
  std::atomic<bool> missed_ = false;

  mutable std::mutex mutex_;  // Guards the rest.
  std::map<std::string, v1::Ceilings> ceilings_;
  std::map<std::string, Reading> readings_;
  size_t selections_ = 0;
};

}  // namespace hone::server
