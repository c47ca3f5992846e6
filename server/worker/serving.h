#pragma once

#include <functional>
#include <map>

#include "base/lru_cache.h"
#include "hone/worker/worker.pb.h"
#include "kernels/launch/launcher.h"
#include "kernels/measure/device.h"
#include "server/worker/shared_tensors.h"

namespace hone {

// A worker's part in Execute. It keeps its device's copies of resident tensors, and the plans that
// have run on them with their memory, and gives up the least recently used when memory runs short.
// Not thread-safe.
class Serving {
 public:
  using Load = std::function<StatusOr<Launcher>(const worker::Program&)>;

  // The device must outlive it.
  Serving(Device& device, bool on_cpu, Load load)
      : device_(device), on_cpu_(on_cpu), load_(std::move(load)) {}

  Status Hold(const worker::Hold& request, UniqueFd memory);

  // Fails with kNotFound if it does not hold one of the residents.
  Status Run(const worker::Run& request, UniqueFd memory);

 private:
  using Memory = std::shared_ptr<char>;

  // A plan that is ready to launch.
  struct Setup {
    Launcher launcher;
    Memory workspace;
    std::vector<Memory> copies;  // On a GPU, by slot.
    bool prepared = false;       // Its launcher has only the steps that must run again.
  };

  // One of the two, made of these residents.
  struct Kept {
    std::vector<uint64_t> ids;
    Memory copy;
    std::shared_ptr<Setup> setup;
  };

  StatusOr<Memory> Allocate(int64_t bytes);
  StatusOr<Memory> AddressOf(const worker::Run::Held& held);
  StatusOr<std::shared_ptr<Setup>> SetupFor(const worker::Run& request,
                                            const SharedTensors& shared);
  Status DropPreparation(const worker::Run& request, Setup& setup) const;

  Device& device_;
  const bool on_cpu_;
  const Load load_;
  std::map<uint64_t, SharedTensors> held_;
  LruCache<Kept> kept_{64};
};

}  // namespace hone
