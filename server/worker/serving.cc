#include "server/worker/serving.h"

#include <algorithm>

#include "tuning/plan.h"
#include "tuning/text.h"

namespace hone {
namespace {

// All that a launch depends on but the data that comes with it.
std::string NameOfRun(const worker::Run& request) {
  std::string name = ProblemText(request.problem());
  for (const worker::Run::Held& held : request.held()) name += held.SerializeAsString();
  v1::Plan plan = request.program().plan();
  for (v1::Module* module : ModulesOf(plan))
    module->clear_constants();  // A map has no one order, and the hash stands for it.
  return name + plan.SerializeAsString();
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

Status Serving::Run(const worker::Run& request, UniqueFd memory) {
  HONE_ASSIGN_OR_RETURN(const SharedTensors shared,
                        SharedTensors::Map(request.problem(), std::move(memory)));
  std::map<size_t, Memory> residents;
  for (const worker::Run::Held& held : request.held()) {
    HONE_ASSIGN_OR_RETURN(residents[held.slot()], AddressOf(held));
  }
  HONE_ASSIGN_OR_RETURN(const std::shared_ptr<Setup> setup, SetupFor(request, shared));

  const size_t inputs = request.problem().inputs_size();
  std::vector<void*> addresses;
  for (const std::span<char> tensor : shared.tensors()) {
    const size_t slot = addresses.size();
    void* const own = on_cpu_ ? tensor.data() : setup->copies[slot].get();
    addresses.push_back(residents.contains(slot) ? residents[slot].get() : own);
    if (on_cpu_ || tensor.empty()) continue;
    // An output's gaps go back to the caller, and must not show an earlier caller's data.
    HONE_RETURN_IF_ERROR(slot < inputs ? device_.QueueCopy(own, tensor.data(), std::ssize(tensor))
                                       : device_.Set(own, 0, std::ssize(tensor)));
  }
  HONE_RETURN_IF_ERROR(setup->launcher.Launch(addresses, setup->workspace.get(), device_.stream()));
  for (size_t slot = inputs; slot < setup->copies.size(); ++slot) {
    const std::span<char> tensor = shared.tensors()[slot];
    HONE_RETURN_IF_ERROR(device_.QueueCopy(tensor.data(), addresses[slot], std::ssize(tensor)));
  }
  HONE_RETURN_IF_ERROR(device_.Wait());
  return DropPreparation(request, *setup);
}

StatusOr<Serving::Memory> Serving::Allocate(int64_t bytes) {
  StatusOr<Memory> memory = device_.Allocate(bytes);
  while (absl::IsResourceExhausted(memory.status()) && kept_.EraseOldest())
    memory = device_.Allocate(bytes);
  return memory;
}

StatusOr<Serving::Memory> Serving::AddressOf(const worker::Run::Held& held) {
  const auto mapped = held_.find(held.id());
  if (mapped == held_.end()) return absl::NotFoundError("the worker has lost a resident tensor");
  char* const data = mapped->second.tensors().front().data() + held.offset();
  if (on_cpu_) return Memory(Memory(), data);
  const std::string name = fmt::format("{} {} {}", held.id(), held.offset(), held.bytes());
  if (const Kept* kept = kept_.Find(name)) return kept->copy;
  HONE_ASSIGN_OR_RETURN(Memory copy, Allocate(held.bytes()));
  HONE_RETURN_IF_ERROR(device_.Copy(copy.get(), data, held.bytes()));
  kept_.Put(name, {{held.id()}, copy, nullptr});
  return copy;
}

// One with no resident tensor is not kept: it would hold as much memory as its data has.
StatusOr<std::shared_ptr<Serving::Setup>> Serving::SetupFor(const worker::Run& request,
                                                            const SharedTensors& shared) {
  const std::string name = request.held().empty() ? "" : NameOfRun(request);
  if (const Kept* kept = kept_.Find(name)) return kept->setup;
  HONE_ASSIGN_OR_RETURN(Launcher launcher, load_(request.program()));
  HONE_ASSIGN_OR_RETURN(Memory workspace, Allocate(launcher.workspace_bytes()));
  std::vector<Memory> copies(on_cpu_ ? 0 : shared.tensors().size());
  for (size_t slot = 0; slot < copies.size(); ++slot) {
    HONE_ASSIGN_OR_RETURN(copies[slot], Allocate(std::ssize(shared.tensors()[slot])));
  }
  Kept kept{{},
            nullptr,
            std::make_shared<Setup>(std::move(launcher), std::move(workspace), std::move(copies))};
  for (const worker::Run::Held& held : request.held()) kept.ids.push_back(held.id());
  if (!name.empty()) kept_.Put(name, kept);
  return kept.setup;
}

// What the first launch has derived from resident tensors stays in the workspace.
Status Serving::DropPreparation(const worker::Run& request, Setup& setup) const {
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
  HONE_ASSIGN_OR_RETURN(setup.launcher, load_(rest));
  return OkStatus();
}

}  // namespace hone
