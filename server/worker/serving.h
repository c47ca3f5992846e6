#pragma once

#include <map>

#include "base/lru_cache.h"
#include "kernels/launch/host_meter.h"
#include "kernels/launch/launcher.h"
#include "server/worker/batches.h"
#include "server/worker/memory_pool.h"
#include "server/worker/reused_blocks.h"

namespace hone::server {

// A worker's part in Execute. It keeps its device's copies of resident tensors, and the plans that
// have run on them with their memory, and gives up the least recently used when memory runs short.
// Not thread-safe.
class Serving {
 public:
  // The device must outlive it. `in_place`, it runs on the shared memory, and not on copies.
  Serving(kernels::Device& device, bool in_place, kernels::HostCode host_code,
          const worker::Serving& settings)
      : device_(device),
        in_place_(in_place),
        settings_(settings),
        loader_(std::move(host_code), settings.kept_modules()),
        pool_(device) {}

  void LimitPool(int64_t bytes) { pool_.Limit(bytes); }

  Status Hold(const worker::Hold& request, UniqueFd memory);

  // These fail with kNotFound if it lacks one of the residents.
  Status Run(const worker::Run& request, UniqueFd memory, worker::Reply& reply);
  StatusOr<std::string> Lend(const worker::Run::Held& part);

  Status Borrow(const worker::Borrow& request);

 private:
  using Memory = std::shared_ptr<char>;

  // A plan that is ready to launch on one stream.
  struct Setup {
    kernels::Launcher launcher;
    Memory workspace;
    std::vector<Memory> copies;  // By slot. Only the first stream has those that do not vary.
    bool prepared = false;       // Its launcher has only the steps that must run again.
  };
  using Setups = std::vector<std::shared_ptr<Setup>>;

  // One of the two, made of these residents.
  struct Kept {
    std::vector<uint64_t> ids;
    Memory copy;
    std::shared_ptr<Setup> setup;
  };

  StatusOr<Memory> Allocate(int64_t bytes, bool for_tensor);
  StatusOr<Memory> AddressOf(const worker::Run::Held& held);
  StatusOr<kernels::Launcher> Load(const worker::Program& program);
  StatusOr<Setups> SetUpStreams(const worker::Run& request, const Batches& batches);
  StatusOr<std::shared_ptr<Setup>> SetupFor(const worker::Run& request, const Batches& batches,
                                            size_t stream);
  Status RunStreams(const Setups& setups, const Batches& batches, std::vector<void*> addresses);
  Status DropPreparation(const worker::Run& request, Setup& setup);

  kernels::Device& device_;
  const bool in_place_;
  const worker::Serving settings_;
  const kernels::HostMeter meter_;
  const kernels::Loader loader_;
  MemoryPool pool_;
  std::vector<std::unique_ptr<kernels::Device>> siblings_;  // The streams after the first.
  ReusedBlocks blocks_;
  std::map<uint64_t, SharedTensors> held_;
  LruCache<Kept> kept_{64};
  v1::Lane lane_;  // Counts since the last Run's reply.
};

}  // namespace hone::server
