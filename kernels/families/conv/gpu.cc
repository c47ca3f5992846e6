// Puts a GPU's kinds of strategy together.
#include <algorithm>
#include <array>

#include "base/numbers.h"
#include "kernels/families/conv/staging.h"
#include "kernels/families/conv/strategies.h"
#include "kernels/families/conv/unrolled.h"
#include "kernels/product/arguments.h"
#include "tuning/family/plan.h"
#include "tuning/measure/trial.h"

namespace hone::kernels::conv {
namespace {

struct Kernel {
  std::string_view name;
  decltype(&HopperGuesses) guesses;
  decltype(&AddHopper) add;
};

constexpr std::array kKernels = {Kernel{"hopper", HopperGuesses, AddHopper},
                                 Kernel{"patch", PatchGuesses, AddPatch},
                                 Kernel{"portable", PortableGuesses, AddPortable}};

// Those that need no copies.
Guesses DirectGuesses(const Convolution& conv, const Hardware& gpu, const Restriction& only) {
  Guesses all;
  for (const Kernel& kernel : kKernels) {
    // The portable main loop compiles slowly, and never beats wgmma on the same operands.
    const bool outdone =
        kernel.name == "portable" && !all.empty() && all[0].strategy.name() == "hopper";
    if (!outdone && only.Admits(kernel.name))
      std::ranges::move(kernel.guesses(conv, gpu, only.wants_all() ? SIZE_MAX : kMostGuesses),
                        std::back_inserter(all));
  }
  return all;
}

Guesses OwnGuesses(const Convolution& conv, const Hardware& gpu, const Restriction& only) {
  Guesses all = DirectGuesses(conv, gpu, only);
  const int tensors = TensorsToPack(conv);
  if (tensors == 0 || conv.pass != Pass::kForward) return all;
  v1::Plan copies;
  Guesses packed;
  const Status status = WithPacking(copies, conv, tensors, [&](const Convolution& rest) {
    packed = DirectGuesses(rest, gpu, only);
    return OkStatus();
  });
  for (Guess& guess : status.ok() ? packed : Guesses()) {
    (*guess.strategy.mutable_parameters())["pack"] = tensors;
    guess.cost += gpu.ExtraStepUs() * copies.steps_size() +
                  gpu.MemoryUs(3 * static_cast<double>(copies.workspace_bytes()));
    all.push_back(std::move(guess));
  }
  return all;
}

// The output of `Unrolled` operands need be no matrix.
v1::Argument UnrolledDestination(const Convolution& conv) {
  product::Product outline = OutlineOf(conv);
  outline.c.slot = conv.written_slot();
  return product::FusedArgument(outline);
}

void AddSimple(v1::Plan& plan, const Convolution& conv) {
  const product::Product outline = OutlineOf(conv);
  const product::Shape& s = outline.shape;
  v1::KernelStep kernel = KernelNamed("conv", "simple");
  product::SetTypes(outline, kernel);
  (*kernel.mutable_module()->mutable_constants())["PASS"] =
      fmt::format("Pass({})", static_cast<int>(conv.pass));
  kernel.mutable_grid()->set_x(
      std::min<int64_t>(s.batch * CeilDiv(s.m, 64) * CeilDiv(s.n, 64), INT32_MAX));
  kernel.mutable_block()->set_x(256);
  AddKernel(plan, std::move(kernel), SlotArgument(0), SlotArgument(1), ScalarArgument(conv.window),
            ScalarArgument(Indexing::Of(conv.window)), UnrolledDestination(conv),
            ScalarArgument(s.k));
}

}  // namespace

Guesses GpuGuesses(const Convolution& conv, const Hardware& gpu, const Restriction& only) {
  const std::optional<product::Product> pointwise = PointwiseProduct(conv);
  Guesses guesses = WithLibrary(
      pointwise ? product::GpuGuesses({"conv", *pointwise}, gpu, only)
                : WithSimple(Shortlist(OwnGuesses(AsForward(conv), gpu, only), gpu, only)),
      CudnnStrategies());
  // The default runs unchecked. The library may refuse to fuse terms, and may put zero weights
  // between groups.
  if (!conv.fusion.program.is_plain() || conv.window.groups > 1) std::swap(guesses[0], guesses[1]);
  return guesses;
}

Status AddGpuSteps(v1::Plan& plan, const Convolution& conv, const v1::Environment& gpu,
                   const v1::Strategy& strategy) {
  if (strategy.name() == "cudnn") return AddCudnn(plan, conv, gpu, strategy);
  if (strategy.name() == "simple") {
    AddSimple(plan, conv);
    return OkStatus();
  }
  if (const auto product = PointwiseProduct(conv); product && strategy.name() != "patch")
    return product::AddGpuSteps(plan, {"conv", *product}, gpu, strategy);
  const auto* const kernel = std::ranges::find(kKernels, strategy.name(), &Kernel::name);
  if (kernel == kKernels.end())
    return Ineligible("conv has no GPU strategy '{}' here", strategy.name());
  const Convolution forward = AsForward(conv);
  if (forward.pass != Pass::kForward)
    return Ineligible("it does the forward pass, and unstrided gradients of x");
  HONE_RETURN_IF_ERROR(
      WithPacking(plan, forward, static_cast<int>(ParameterOf(strategy, "pack")),
                  [&](const Convolution& rest) { return kernel->add(plan, rest, gpu, strategy); }));
  return SetOverlap(plan, strategy, gpu);
}

}  // namespace hone::kernels::conv
