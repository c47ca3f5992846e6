#include "kernels/launch/launcher.h"

#include <algorithm>
#include <array>

#include "tuning/tensor.h"

namespace hone {
namespace {

constexpr size_t kMaxSlots = 16;

// Steps index buffers and fixed arrays unchecked, so a plan is checked once, as it is loaded.
Status CheckShape(const v1::Plan& plan) {
  const auto is_slot = [&](int slot) { return slot >= 0 && slot <= plan.alignments_size(); };
  const auto are_sound = [&](const auto& arguments) {
    return arguments.size() <= kMaxArguments &&
           std::ranges::all_of(arguments, [&](const v1::Argument& argument) {
             return is_slot(argument.slot()) && is_slot(argument.tensor_map().slot());
           });
  };
  const auto is_sound = [&](const v1::Step& step) {
    const v1::CublasLtStep& call = step.cublaslt();
    return are_sound(step.kernel().arguments()) && are_sound(step.host().arguments()) &&
           is_slot(call.a().slot()) && is_slot(call.b().slot()) && is_slot(call.d().slot());
  };
  if (std::cmp_less(plan.alignments_size(), kMaxSlots) &&
      std::ranges::all_of(plan.steps(), is_sound)) {
    return OkStatus();
  }
  return BadInput("the plan has too many tensors or arguments, or names a buffer that it lacks");
}

StatusOr<LoadedStep> LoadHostStep(const v1::HostStep& step, const HostFunctions& functions) {
  const auto found = functions.find(step.function());
  if (found == functions.end()) {
    return Ineligible("'{}' runs only in the daemon; use Execute", step.function());
  }
  const auto run = [step, function = found->second](Buffers buffers, Stream) {
    std::array<void*, kMaxArguments> values{};
    for (int i = 0; i < step.arguments_size(); ++i) {
      const v1::Argument& argument = step.arguments(i);
      const void* value = argument.scalar().data();
      if (argument.has_slot()) value = static_cast<const void*>(&buffers[argument.slot()]);
      values[i] = const_cast<void*>(value);
    }
    function(std::span(values).first(step.arguments_size()));
    return OkStatus();
  };
  return LoadedStep{run};
}

}  // namespace

Status Launcher::Launch(Buffers tensors, void* workspace, Stream stream) const {
  if (tensors.size() != alignments_.size()) {
    return BadInput("the plan takes {} tensors, not {}", alignments_.size(), tensors.size());
  }
  std::array<void*, kMaxSlots> buffers{};
  for (size_t slot = 0; slot < tensors.size(); ++slot) {
    const int alignment = AlignmentOf(reinterpret_cast<uintptr_t>(tensors[slot]));
    if (alignment < alignments_[slot]) {
      return BadInput(
          "tensor {} is aligned to {} bytes, and the plan is for {}; resolve the problem with that "
          "alignment",
          slot + 1, alignment, alignments_[slot]);
    }
    buffers[slot] = tensors[slot];
  }
  if (workspace_bytes_ > 0 && (workspace == nullptr || AlignmentOf(reinterpret_cast<uintptr_t>(
                                                           workspace)) < kMaxAlignment)) {
    return BadInput("the plan needs a workspace of {} bytes, aligned to {}", workspace_bytes_,
                    kMaxAlignment);
  }
  buffers[tensors.size()] = workspace;
  for (const LoadedStep& step : steps_) HONE_RETURN_IF_ERROR(step.run(buffers, stream));
  return OkStatus();
}

StatusOr<Launcher> Loader::Load(const v1::Plan& plan, const FetchImage& fetch) const {
  HONE_RETURN_IF_ERROR(CheckShape(plan));
  Launcher launcher;
  launcher.alignments_.assign(plan.alignments().begin(), plan.alignments().end());
  for (const v1::Step& step : plan.steps()) {
    HONE_ASSIGN_OR_RETURN(launcher.steps_.emplace_back(),
                          step.has_host() ? LoadHostStep(step.host(), host_functions_)
                                          : gpu_->Load(plan, step, fetch));
    launcher.workspace_bytes_ =
        std::max(launcher.workspace_bytes_,
                 launcher.steps_.back().workspace_bytes.value_or(plan.workspace_bytes()));
  }
  return launcher;
}

}  // namespace hone
