#include "kernels/launch/launcher.h"

#include <algorithm>
#include <array>

#include "tuning/tensor.h"

namespace hone {
namespace {

constexpr int kMaxSlots = 128;

// Steps index buffers and fixed arrays unchecked, so a plan is checked once, as it is loaded.
Status CheckShape(const v1::Plan& plan) {
  const int workspace = plan.alignments_size();
  const auto is_slot = [&](int slot) { return slot >= 0 && slot <= workspace; };
  const auto is_bound = [&](const v1::Argument& argument) {
    if (argument.has_scalar_slot())
      return argument.scalar_slot() > workspace &&
             argument.scalar_slot() <= workspace + plan.scalars_size();
    return is_slot(argument.slot()) && is_slot(argument.tensor_map().slot());
  };
  const auto are_bound = [&](const auto& arguments) {
    return arguments.size() <= kMaxArguments && std::ranges::all_of(arguments, is_bound);
  };
  const auto is_sound = [&](const v1::Step& step) {
    const v1::CublasLtStep& call = step.cublaslt();
    return are_bound(step.kernel().arguments()) && are_bound(step.host().arguments()) &&
           std::ranges::all_of(step.kernel().symbols(), is_bound, &v1::Symbol::content) &&
           std::ranges::all_of(std::array{call.a().slot(), call.b().slot(), call.d().slot(),
                                          step.copy().from(), step.copy().to()},
                               is_slot);
  };
  if (workspace + plan.scalars_size() < kMaxSlots && std::ranges::all_of(plan.steps(), is_sound))
    return OkStatus();
  return BadInput("the plan has too many tensors or arguments, or names a buffer that it lacks");
}

}  // namespace

Status Launcher::Launch(Buffers tensors, void* workspace, Stream stream,
                        std::span<const void* const> scalars) const {
  if (tensors.size() != alignments_.size()) {
    return BadInput("the plan takes {} tensors, not {}", alignments_.size(), tensors.size());
  }
  if (scalars.size() > scalars_.size())
    return BadInput("the plan takes {} scalars, not {}", scalars_.size(), scalars.size());
  std::array<void*, kMaxSlots> buffers;  // NOLINT: a plan reads only those that are written here.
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
  for (size_t i = 0; i < scalars_.size(); ++i) {
    const bool replaced = i < scalars.size() && scalars[i] != nullptr;
    buffers[tensors.size() + 1 + i] = const_cast<void*>(replaced ? scalars[i] : scalars_[i].data());
  }
  for (const LoadedStep& step : steps_) HONE_RETURN_IF_ERROR(step.run(buffers, stream));
  return OkStatus();
}

StatusOr<Launcher> Loader::Load(const v1::Plan& plan, const FetchImage& fetch) const {
  HONE_RETURN_IF_ERROR(CheckShape(plan));
  Launcher launcher;
  launcher.alignments_.assign(plan.alignments().begin(), plan.alignments().end());
  for (const v1::Scalar& scalar : plan.scalars()) launcher.scalars_.push_back(scalar.value());
  for (const v1::Step& step : plan.steps()) {
    HONE_ASSIGN_OR_RETURN(launcher.steps_.emplace_back(), LoadStep(plan, step, fetch));
    launcher.workspace_bytes_ =
        std::max(launcher.workspace_bytes_,
                 launcher.steps_.back().workspace_bytes.value_or(plan.workspace_bytes()));
  }
  return launcher;
}

StatusOr<LoadedStep> Loader::LoadStep(const v1::Plan& plan, const v1::Step& step,
                                      const FetchImage& fetch) const {
  if (step.has_host()) return LoadHostStep(step.host(), host_code_, fetch);
  if (step.has_copy() && !step.copy().on_gpu()) return LoadHostCopy(step.copy());
  return gpu_->Load(plan, step, fetch);
}

}  // namespace hone
