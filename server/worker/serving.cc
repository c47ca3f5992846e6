#include "server/worker/serving.h"

#include <algorithm>
#include <future>
#include <set>

#include "kernels/launch/gpus.h"
#include "kernels/measure/gpu_memory.h"
#include "tuning/family/plan.h"
#include "tuning/problem/text.h"

namespace hone::server {
namespace {

// All that a launch depends on but the data that comes with it.
std::string NameOfRun(const worker::Run& request) {
  std::string name = ProblemText(request.problem()) + request.rows().SerializeAsString();
  for (const worker::Run::Held& held : request.held()) name += held.SerializeAsString();
  v1::Plan plan = request.program().plan();
  for (v1::Module* module : ModulesOf(plan))
    module->clear_constants();  // A map has no one order, and the hash stands for it.
  return name + plan.SerializeAsString();
}

std::string NameOfCopy(const worker::Run::Held& held) {
  return fmt::format("{} {} {}", held.id(), held.offset(), held.bytes());
}

double MonotonicUs() { return 1e6 * Seconds(Clock::now().time_since_epoch()).count(); }

Status RunBatch(kernels::Device& stream, const kernels::Launcher& launcher,
                kernels::Buffers addresses, void* workspace, const Batches& batches,
                int64_t batch) {
  for (size_t slot = 0; slot < batches.slots(); ++slot) {
    const std::span<char> part = batches.Of(slot, batch);
    if (!batches.IsInput(slot)) {
      // An output's gaps go back to the caller, and must not show an earlier caller's data.
      HONE_RETURN_IF_ERROR(stream.Set(addresses[slot], 0, std::ssize(part)));
    } else if (batches.Varies(slot)) {
      HONE_RETURN_IF_ERROR(stream.QueueCopy(addresses[slot], part.data(), std::ssize(part)));
    }
  }
  HONE_RETURN_IF_ERROR(launcher.Launch(addresses, workspace, stream.stream()));
  for (size_t slot = 0; slot < batches.slots(); ++slot) {
    if (batches.IsInput(slot)) continue;
    const std::span<char> fresh = batches.NewIn(slot, batch);
    const size_t repeated = batches.Of(slot, batch).size() - fresh.size();
    HONE_RETURN_IF_ERROR(stream.QueueCopy(
        fresh.data(), static_cast<char*>(addresses[slot]) + repeated, std::ssize(fresh)));
  }
  return stream.Wait();
}

}  // namespace

Status Serving::Hold(const worker::Hold& request, UniqueFd memory) {
  const auto is_gone = [&](uint64_t id) { return std::ranges::count(request.others(), id) == 0; };
  kept_.EraseIf([&](const Kept& kept) { return std::ranges::any_of(kept.ids, is_gone); });
  std::erase_if(held_, [&](const auto& entry) { return is_gone(entry.first); });
  if (!request.has_tensor() || held_.contains(request.id())) return OkStatus();
  v1::Problem holder;
  *holder.add_inputs() = request.tensor();
  HONE_ASSIGN_OR_RETURN(SharedTensors mapped, SharedTensors::Map(holder, std::move(memory)));
  held_.emplace(request.id(), std::move(mapped));
  return OkStatus();
}

Status Serving::Run(const worker::Run& request, UniqueFd memory, worker::Reply& reply) {
  const kernels::HostMeter::Reading start = meter_.Start();
  const int64_t allocations = pool_.allocations();
  lane_.set_start_us(MonotonicUs());
  HONE_ASSIGN_OR_RETURN(
      const SharedTensors shared,
      request.has_reused_memory()
          ? blocks_.Map(request.problem(), request.reused_memory(), std::move(memory))
          : SharedTensors::Map(request.problem(), std::move(memory)));
  const Batches batches(request, shared.tensors());
  std::map<size_t, Memory> residents;
  for (const worker::Run::Held& held : request.held()) {
    HONE_ASSIGN_OR_RETURN(residents[held.slot()], AddressOf(held));
  }
  HONE_ASSIGN_OR_RETURN(const Setups setups, SetUpStreams(request, batches));
  const Setup& first = *setups.front();
  std::vector<void*> addresses;
  for (size_t slot = 0; slot < batches.slots(); ++slot) {
    void* const own = in_place_ ? batches.Of(slot, 0).data() : first.copies[slot].get();
    addresses.push_back(residents.contains(slot) ? residents[slot].get() : own);
  }
  HONE_RETURN_IF_ERROR(in_place_ ? first.launcher.Launch(addresses, first.workspace.get(), nullptr)
                                 : RunStreams(setups, batches, std::move(addresses)));
  for (const std::shared_ptr<Setup>& setup : setups)
    HONE_RETURN_IF_ERROR(DropPreparation(request, *setup));

  lane_.set_end_us(MonotonicUs());
  lane_.set_batches(batches.count());
  lane_.set_streams(static_cast<int>(setups.size()));
  lane_.set_allocations(static_cast<int>(pool_.allocations() - allocations));
  if (device_.stream() != nullptr &&
      (settings_.unified_memory() || settings_.compressible_memory())) {
    for (const kernels::MemoryKind kind :
         std::set{kernels::KindOfGpuMemory(first.copies.back().get()),
                  kernels::KindOfGpuMemory(first.workspace.get())}) {
      if (kind != kernels::MemoryKind::kPlain)
        lane_.add_memory(kind == kernels::MemoryKind::kUnified ? "unified" : "compressible");
    }
  }
  *reply.mutable_lane() = std::exchange(lane_, {});
  *reply.mutable_sample() = meter_.Since(start);
  return OkStatus();
}

StatusOr<std::string> Serving::Lend(const worker::Run::Held& part) {
  const Kept* kept = kept_.Find(NameOfCopy(part));
  if (kept == nullptr || device_.stream() == nullptr)
    return absl::NotFoundError("the worker has no such copy on a GPU");
  return kernels::LendGpuMemory(kept->copy.get());
}

Status Serving::Borrow(const worker::Borrow& request) {
  const worker::Run::Held& part = request.part();
  if (kept_.Find(NameOfCopy(part)) != nullptr) return OkStatus();
  HONE_ASSIGN_OR_RETURN(const Memory theirs, kernels::BorrowGpuMemory(request.loan()));
  HONE_ASSIGN_OR_RETURN(const Memory copy, Allocate(part.bytes(), false));
  HONE_RETURN_IF_ERROR(device_.Copy(copy.get(), theirs.get(), part.bytes()));
  kept_.Put(NameOfCopy(part), {{part.id()}, copy, nullptr});
  lane_.set_peer_copies(lane_.peer_copies() + 1);
  return OkStatus();
}

// No memory is of both kinds. If both are wanted, what stays on the card is the compressible.
StatusOr<Serving::Memory> Serving::Allocate(int64_t bytes, bool for_tensor) {
  kernels::MemoryKind kind =
      settings_.unified_memory() ? kernels::MemoryKind::kUnified : kernels::MemoryKind::kPlain;
  if (settings_.compressible_memory() && (kind == kernels::MemoryKind::kPlain || !for_tensor))
    kind = kernels::MemoryKind::kCompressible;
  StatusOr<Memory> memory = pool_.Allocate(bytes, kind);
  while (absl::IsResourceExhausted(memory.status()) && kept_.EraseOldest())
    memory = pool_.Allocate(bytes, kind);
  return memory;
}

StatusOr<Serving::Memory> Serving::AddressOf(const worker::Run::Held& held) {
  const auto mapped = held_.find(held.id());
  if (mapped == held_.end()) return absl::NotFoundError("the worker has lost a resident tensor");
  char* const data = mapped->second.tensors().front().data() + held.offset();
  if (in_place_) return Memory(Memory(), data);
  if (const Kept* kept = kept_.Find(NameOfCopy(held))) return kept->copy;
  HONE_ASSIGN_OR_RETURN(Memory copy, Allocate(held.bytes(), false));
  HONE_RETURN_IF_ERROR(device_.Copy(copy.get(), data, held.bytes()));
  kept_.Put(NameOfCopy(held), {{held.id()}, copy, nullptr});
  return copy;
}

StatusOr<kernels::Launcher> Serving::Load(const worker::Program& program) {
  return loader_.Load(program.plan(), [&](const std::string& hash) {
    lane_.set_module_loads(lane_.module_loads() + 1);
    return program.images().at(hash);
  });
}

// As many as the settings ask for, the batches can use, and the memory allows.
StatusOr<Serving::Setups> Serving::SetUpStreams(const worker::Run& request,
                                                const Batches& batches) {
  Setups setups;
  while (std::ssize(setups) < std::min<int64_t>(settings_.streams(), batches.count())) {
    StatusOr<std::shared_ptr<Setup>> setup = SetupFor(request, batches, setups.size());
    if (absl::IsResourceExhausted(setup.status()) && !setups.empty()) break;
    HONE_ASSIGN_OR_RETURN(setups.emplace_back(), std::move(setup));
    if (siblings_.size() + 1 >= setups.size()) continue;
    HONE_ASSIGN_OR_RETURN(std::unique_ptr<kernels::Device> sibling, device_.NewSibling());
    siblings_.push_back(std::move(sibling));
  }
  return setups;
}

// One with no resident tensor is not kept: it would hold as much memory as its data has.
StatusOr<std::shared_ptr<Serving::Setup>> Serving::SetupFor(const worker::Run& request,
                                                            const Batches& batches, size_t stream) {
  const std::string name =
      request.held().empty() ? "" : fmt::format("{} {}", stream, NameOfRun(request));
  if (const Kept* kept = kept_.Find(name)) return kept->setup;
  HONE_ASSIGN_OR_RETURN(kernels::Launcher launcher, Load(request.program()));
  HONE_ASSIGN_OR_RETURN(Memory workspace, Allocate(launcher.workspace_bytes(), false));
  std::vector<Memory> copies(in_place_ ? 0 : batches.slots());
  for (size_t slot = 0; slot < copies.size(); ++slot) {
    if (stream > 0 && !batches.Varies(slot)) continue;
    HONE_ASSIGN_OR_RETURN(copies[slot], Allocate(std::ssize(batches.Of(slot, 0)), true));
  }
  Kept kept{{},
            nullptr,
            std::make_shared<Setup>(std::move(launcher), std::move(workspace), std::move(copies))};
  for (const worker::Run::Held& held : request.held()) kept.ids.push_back(held.id());
  if (!name.empty()) kept_.Put(name, kept);
  return kept.setup;
}

// Copies from and to pageable memory hold up their thread, so each stream has its own.
Status Serving::RunStreams(const Setups& setups, const Batches& batches,
                           std::vector<void*> addresses) {
  for (size_t slot = 0; batches.IsInput(slot); ++slot) {
    const std::span<char> whole = batches.Of(slot, 0);
    if (!batches.Varies(slot) && !whole.empty())
      HONE_RETURN_IF_ERROR(device_.QueueCopy(addresses[slot], whole.data(), std::ssize(whole)));
  }
  if (setups.size() > 1) HONE_RETURN_IF_ERROR(device_.Wait());
  const auto run = [&](int64_t stream, kernels::Context context) {
    if (context != nullptr) HONE_RETURN_IF_ERROR(kernels::UseContext(context));
    const Setup& setup = *setups[stream];
    std::vector<void*> own = addresses;
    for (size_t slot = 0; slot < own.size(); ++slot) {
      if (batches.Varies(slot)) own[slot] = setup.copies[slot].get();
    }
    for (int64_t batch = stream; batch < batches.count(); batch += std::ssize(setups)) {
      HONE_RETURN_IF_ERROR(RunBatch(stream == 0 ? device_ : *siblings_[stream - 1], setup.launcher,
                                    own, setup.workspace.get(), batches, batch));
    }
    return OkStatus();
  };
  std::vector<std::future<Status>> others;
  for (int64_t stream = 1; stream < std::ssize(setups); ++stream) {
    others.push_back(std::async(std::launch::async, run, stream,
                                device_.stream() == nullptr ? nullptr : kernels::CurrentContext()));
  }
  Status status = run(0, nullptr);
  for (std::future<Status>& other : others) status.Update(other.get());
  return status;
}

// What the first launch has derived from resident tensors stays in the workspace.
Status Serving::DropPreparation(const worker::Run& request, Setup& setup) {
  const auto is_done = [&](const v1::Step& step) {
    return step.has_prepares() &&
           std::ranges::count(request.held(), step.prepares(), &worker::Run::Held::slot) > 0;
  };
  if (std::exchange(setup.prepared, true) ||
      std::ranges::none_of(request.program().plan().steps(), is_done))
    return OkStatus();
  worker::Program rest = request.program();
  auto& steps = *rest.mutable_plan()->mutable_steps();
  steps.erase(std::ranges::remove_if(steps, is_done).begin(), steps.end());
  HONE_ASSIGN_OR_RETURN(setup.launcher, Load(rest));
  return OkStatus();
}

}  // namespace hone::server
