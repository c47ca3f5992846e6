#include "kernels/launch/launcher.h"

#include <algorithm>
#include <array>

#include "kernels/launch/gpus.h"
#include "tuning/problem/tensor.h"

namespace hone::kernels {
namespace {

constexpr int kMaxSlots = 128;

// Steps index buffers and fixed arrays unchecked, so a plan is checked once, as it is loaded.
Status CheckShape(const v1::Plan& plan) {
  const int workspace = plan.alignments_size();
  const auto is_slot = [&](int slot) { return slot >= 0 && slot <= workspace; };
  const auto is_scalar = [&](int slot) {
    return slot > workspace && slot <= workspace + plan.scalars_size();
  };
  const auto is_word = [&](int slot) {
    return is_scalar(slot) && plan.scalars(slot - workspace - 1).value().size() == 8;
  };
  const auto is_whole = [&](const v1::Record& record) {
    return record.bytes().size() <= sizeof(MadeArgument) &&
           std::ranges::all_of(record.fields(), [&](const v1::Record::Field& field) {
             return size_t{field.position()} + 8 <= record.bytes().size() &&
                    (field.has_slot() ? is_slot(field.slot()) : is_word(field.scalar_slot()));
           });
  };
  const auto is_bound = [&](const v1::Argument& argument) {
    if (argument.has_scalar_slot()) return is_scalar(argument.scalar_slot());
    return is_slot(argument.slot()) && is_slot(argument.tensor_map().slot()) &&
           is_whole(argument.record());
  };
  const auto are_bound = [&](const auto& arguments) {
    return arguments.size() <= kMaxArguments && std::ranges::all_of(arguments, is_bound);
  };
  const auto is_sound = [&](const v1::Step& step) {
    const v1::CublasLtStep& call = step.cublaslt();
    const v1::NestedStep& nested = step.nested();
    if (step.has_nested())
      return nested.places_size() == nested.plan().alignments_size() + 1 &&
             std::ranges::all_of(nested.places(), is_slot, &v1::NestedStep::Place::slot);
    return are_bound(step.kernel().arguments()) && are_bound(step.host().arguments()) &&
           std::ranges::all_of(step.kernel().symbols(), is_bound, &v1::Symbol::content) &&
           (!call.has_alpha_slot() || is_word(call.alpha_slot())) &&
           (!call.has_beta_slot() || is_word(call.beta_slot())) &&
           std::ranges::all_of(std::array{call.a().slot(), call.b().slot(), call.c().slot(),
                                          call.d().slot(), call.bias_slot(), call.scale_a_slot(),
                                          call.scale_b_slot(), step.copy().from(), step.copy().to(),
                                          step.cudnn().x().slot(), step.cudnn().w().slot(),
                                          step.cudnn().y().slot(), step.cudnn().bias().slot()},
                               is_slot);
  };
  const auto moves_tensors = [&](const v1::Loop& loop) {
    return loop.strides_bytes_size() == workspace;
  };
  if (workspace + plan.scalars_size() < kMaxSlots && std::ranges::all_of(plan.steps(), is_sound) &&
      plan.loops_size() <= kMaxRank && std::ranges::all_of(plan.loops(), moves_tensors))
    return OkStatus();
  return BadInput("the plan has too many tensors or arguments, or names a buffer that it lacks");
}

LoadedStep Checked(LoadedStep loaded, const v1::Step& step) {
  std::string name = step.has_cudnn() ? "cuDNN" : "cuBLASLt";
  if (!step.has_cudnn() && !step.has_cublaslt())
    name = step.has_kernel() ? step.kernel().function() : "a copy";
  loaded.run = [run = std::move(loaded.run), name](Buffers buffers, Stream stream) {
    HONE_RETURN_IF_ERROR(run(buffers, stream));
    return IsCapturing(stream) ? OkStatus() : Within(name, Synchronise(stream));
  };
  return loaded;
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
  return Run(loops_, buffers, stream);
}

Status Launcher::Run(std::span<const v1::Loop> loops, std::span<void*> buffers,
                     Stream stream) const {
  if (loops.empty()) {
    for (const LoadedStep& step : steps_) HONE_RETURN_IF_ERROR(step.run(buffers, stream));
    return OkStatus();
  }
  const v1::Loop& loop = loops.front();
  const auto move = [&](int64_t turns) {
    for (int slot = 0; slot < loop.strides_bytes_size(); ++slot)
      buffers[slot] = static_cast<char*>(buffers[slot]) + turns * loop.strides_bytes(slot);
  };
  for (int64_t turn = 0; turn < loop.count(); ++turn, move(1))
    HONE_RETURN_IF_ERROR(Run(loops.subspan(1), buffers, stream));
  move(-loop.count());
  return OkStatus();
}

StatusOr<Launcher> Loader::Load(const v1::Plan& plan, const FetchImage& fetch) const {
  HONE_RETURN_IF_ERROR(CheckShape(plan));
  Launcher launcher;
  launcher.alignments_.assign(plan.alignments().begin(), plan.alignments().end());
  launcher.loops_.assign(plan.loops().begin(), plan.loops().end());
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
  if (step.has_nested()) return LoadNested(plan, step.nested(), fetch);
  HONE_ASSIGN_OR_RETURN(LoadedStep loaded, gpu_->Load(plan, step, fetch));
  return plan.checked() ? Checked(std::move(loaded), step) : loaded;
}

StatusOr<LoadedStep> Loader::LoadNested(const v1::Plan& outer, const v1::NestedStep& step,
                                        const FetchImage& fetch) const {
  v1::Plan plan = step.plan();
  plan.set_checked(outer.checked());
  HONE_ASSIGN_OR_RETURN(Launcher inner, Load(plan, fetch));
  return LoadedStep{[inner = std::move(inner), places = step.places(),
                     first_scalar = outer.alignments_size() + 1,
                     scalars = outer.scalars_size()](Buffers buffers, Stream stream) {
    std::array<void*, kMaxSlots> own;  // NOLINT: written before it is read.
    for (int slot = 0; slot < places.size(); ++slot)
      own[slot] = static_cast<char*>(buffers[places[slot].slot()]) + places[slot].offset();
    const int tensors = places.size() - 1;
    return inner.Launch(std::span(own).first(tensors), own[tensors], stream,
                        buffers.subspan(first_scalar, scalars));
  }};
}

}  // namespace hone::kernels
