// Guesses and plans for patch.cu.
#include <algorithm>
#include <array>
#include <numeric>

#include "base/numbers.h"
#include "kernels/common/parameters.h"
#include "kernels/families/conv/patch_shape.h"
#include "kernels/families/conv/strategies.h"
#include "kernels/product/arguments.h"
#include "kernels/product/gpu/portable.h"
#include "kernels/product/gpu/traffic.h"
#include "tuning/family/plan.h"

namespace hone::kernels::conv {
namespace {

constexpr double kUnexplained = 1.12;  // Measured over estimated, on an H100.
constexpr int kMostBundleChannels = 64;
constexpr int kMostReach = 64;  // Of a filter, along an axis of the patch.

struct PatchChoice {
  int rows = 0;
  int warps_x = 0;
  int warps_y = 0;
  int warps_k = 0;
  int tile_k = 0;  // Output channels of a block.
  int slab = 0;    // Input channels of a round; zero if groups are bundled.
};

constexpr auto kPatchParameters = std::to_array<Parameter<PatchChoice>>({
    {"rows", &PatchChoice::rows},
    {"warps_x", &PatchChoice::warps_x},
    {"warps_y", &PatchChoice::warps_y},
    {"warps_k", &PatchChoice::warps_k},
    {"tile_k", &PatchChoice::tile_k},
    {"slab", &PatchChoice::slab},
});

struct PatchLaunch {
  PatchShape shape;
  PatchWork work;
  int64_t blocks;
  int resident;  // Blocks that an SM can hold.
  bool x_vectors, y_vectors;
};

// A patch has two axes, so where there is one the images are its rows.
StatusOr<Convolution> ForPatches(Convolution conv, const v1::Environment& gpu) {
  if (gpu.compute_capability() < 80) return Ineligible("mma.sync needs compute capability 8.0");
  if (conv.pass != Pass::kForward || conv.element_bytes() != 2)
    return Ineligible("it does the forward pass in f16 and bf16");
  const product::Fusion& fusion = conv.fusion;
  if (!fusion.further.empty() || fusion.jumps() || !KeepsNans(fusion.program) ||
      std::ranges::any_of(fusion.terms, [](const auto& term) { return term.strides.row != 0; }))
    return Ineligible("its epilogue has one output, no comparison, and terms only for channels");
  Window& v = conv.window;
  if (conv.rank == 1) {
    v.axes[1].in = v.axes[1].out = std::exchange(v.images, 1);
    v.x.axes[1] = v.x.outer;
    v.y.axes[1] = v.y.outer;
  }
  for (const int i : {1, 2}) {
    const Axis& axis = v.axes[i];
    if ((axis.taps - 1) * axis.dilation >= kMostReach || axis.stride > 8 ||
        std::max(v.x.axes[i], v.y.axes[i]) > 1 << 21)
      return Ineligible("its filter reaches too far, or its rows lie too far apart");
  }
  if (v.in_channels == 0) return Ineligible("it has no channels");
  return conv;
}

// The fewest groups whose channels are whole chunks on both sides.
int GroupsInBundle(const Window& v) {
  return 8 / std::gcd(8, std::gcd(v.in_channels, v.out_channels));
}

// None if the choice cannot serve the convolution.
std::optional<PatchShape> ShapeOf(const PatchChoice& c, const Window& v) {
  const auto axis = [&](int i) {
    return PatchAxis{v.axes[i].taps, v.axes[i].stride, v.axes[i].dilation};
  };
  PatchShape shape{axis(1), axis(2),   c.slab,    c.tile_k,  1,
                   c.rows,  c.warps_x, c.warps_y, c.warps_k, 1};
  const auto [least, most] = std::minmax({c.rows, c.warps_x, c.warps_y, c.warps_k});
  if (least < 1 || most > 8 || shape.threads() > 512 || c.tile_k < 8 || c.tile_k > 256 ||
      c.tile_k % (8 * c.warps_k) != 0 || c.slab < 0 || c.slab > 128)
    return std::nullopt;
  if (c.slab == 0) {
    if (v.groups == 1 ||
        int64_t{GroupsInBundle(v)} * std::max(v.in_channels, v.out_channels) > kMostBundleChannels)
      return std::nullopt;
    shape.in_channels = GroupsInBundle(v) * v.in_channels;
    shape.out_channels = GroupsInBundle(v) * v.out_channels;
    shape.bundles = c.tile_k / shape.out_channels;
    if (c.tile_k % (shape.out_channels * c.warps_k) != 0) return std::nullopt;
  } else if (c.slab % 8 != 0 &&
             (!shape.pairs_taps() || shape.across.stride % 2 != 0 || shape.across.dilation != 1)) {
    return std::nullopt;  // A pair of pixels must start on a multiple of 16 bytes.
  }
  if (v.axes[0].taps > 1 || v.in_channels > shape.in_channels) shape.stages = 2;
  return shape;
}

std::optional<PatchLaunch> LaunchOf(const PatchChoice& c, const Convolution& conv,
                                    const v1::Environment& gpu) {
  const Window& v = conv.window;
  const std::optional<PatchShape> shape = ShapeOf(c, v);
  if (!shape) return std::nullopt;
  const bool bundled = c.slab == 0;
  const int inputs = bundled ? shape->bundles * shape->in_channels : v.in_channels;
  const int outputs = bundled ? shape->columns() : v.out_channels;
  const int64_t section_tiles = CeilDiv(outputs, shape->columns());
  const int64_t channel_tiles =
      CeilDiv(int64_t{v.groups} * v.out_channels, outputs) * section_tiles;
  const int64_t slabs = bundled ? 1 : CeilDiv(inputs, c.slab);
  const int64_t down = CeilDiv(v.axes[1].out, shape->tile_height());
  const int64_t across = CeilDiv(v.axes[2].out, shape->tile_width());
  const int64_t blocks = int64_t{v.images} * v.axes[0].out * down * across * channel_tiles;
  const int64_t rounds = v.axes[0].taps * slabs;

  const int fragments = std::min(shape->down.Reach(c.rows), c.rows * shape->down.taps);
  const int registers = c.rows * shape->warp_columns() / 2 + 4 * fragments + 36;
  const int resident = std::min(
      {2048 / static_cast<int>(RoundUp(shape->threads() / 32, 4)) /
           static_cast<int>(RoundUp(registers, 8)),
       (product::SharedBytesOf(gpu.compute_capability()) - 16384) / (shape->shared_bytes() + 1024),
       8});
  if (registers > 255 || resident < 1 ||
      std::max(blocks, channel_tiles * rounds * shape->fragments()) > INT32_MAX)
    return std::nullopt;
  const auto vectors = [&](const Buffer& buffer, const Layout& layout, int channels, int section) {
    return PointAlignment(buffer, layout, 2) == 16 && int64_t{v.groups} * channels % 8 == 0 &&
           section % 8 == 0;
  };
  return PatchLaunch{
      .shape = *shape,
      .work = {{{Divisor::Of(v.axes[0].out), Divisor::Of(down), Divisor::Of(across)}},
               Divisor::Of(channel_tiles),
               Divisor::Of(section_tiles),
               Divisor::Of(slabs),
               inputs,
               outputs,
               static_cast<int>(rounds)},
      .blocks = blocks,
      .resident = resident,
      .x_vectors = !shape->pairs_taps() && vectors(conv.x, v.x, v.in_channels, inputs),
      .y_vectors = vectors(conv.y, v.y, v.out_channels, outputs)};
}

double EstimateUs(const PatchLaunch& launch, const Convolution& conv, const Hardware& gpu) {
  const PatchShape& s = launch.shape;
  const double warps = s.threads() / 32.0;
  const double instructions = warps * s.steps() * s.down.taps * s.rows * s.warp_columns() / 8;
  const double fragments = warps * s.steps() * std::max(s.bundles / s.warps_k, 1) *
                           std::min(s.down.Reach(s.rows), s.rows * s.down.taps);
  const int conflicts =
      s.pairs_taps() ? std::gcd(s.across.stride / 2, 8) : std::gcd(s.across.stride, 8);
  const double chunks = s.patch_height() * s.patch_width() * s.bundles * s.in_channels / 8.0;
  const double outputs = s.tile_height() * s.tile_width() * s.columns() / 8.0;
  // Runs that are shorter than a line of L2 cost nearly as much as whole ones.
  const auto narrowness = [](int channels) {
    return std::sqrt(64.0 / std::clamp(channels, 8, 64));
  };

  // Cycles of an SM for one block.
  const double loading =
      chunks * (launch.x_vectors ? 0.3 * narrowness(s.bundles * s.in_channels) : 1);
  const double storing = outputs * (launch.y_vectors ? 0.4 * narrowness(s.columns()) : 1.5);
  const double shared = 4 * conflicts * fragments + 2 * instructions / s.rows;
  const double busy =
      launch.work.rounds * (Slowest({1.7 * instructions, shared}) + 0.6 * loading) + 0.6 * storing;
  const int64_t each = CeilDiv(launch.blocks, gpu.processors());
  const auto resident = static_cast<double>(std::min<int64_t>(each, launch.resident));
  const double waiting =
      (2500 + 500 * launch.work.rounds + busy * std::max(4 / warps, 1.0)) / resident;
  const double on_chip =
      gpu.CyclesUs(kUnexplained * static_cast<double>(each) * Slowest({busy, waiting}));
  return gpu.LaunchUs() + gpu.ExtraStepUs() + Slowest({on_chip, TrafficUs(OutlineOf(conv), gpu)});
}

// The smallest slab that holds a group's channels, smaller ones if that is large, and bundles.
std::vector<PatchChoice> Slabs(const Window& v) {
  const auto whole = static_cast<int>(RoundUp(std::min(v.in_channels, 128), 8));
  std::vector<PatchChoice> slabs = {{.slab = 0}, {.slab = whole}};
  for (const int slab : {4, 32, 64}) {
    if (slab == 4 ? v.in_channels <= 4 : slab < whole) slabs.push_back({.slab = slab});
  }
  return slabs;
}

}  // namespace

Guesses PatchGuesses(const Convolution& given, const Hardware& gpu, size_t count) {
  const StatusOr<Convolution> conv = ForPatches(given, gpu.environment());
  if (!conv.ok()) return {};
  const Window& v = conv->window;
  std::vector<PatchChoice> choices =
      Vary(Slabs(v), &PatchChoice::tile_k, {8, 16, 24, 32, 48, 64, 96, 128});
  choices = Vary(choices, &PatchChoice::rows, {1, 2, 4, 7});
  choices = Vary(choices, &PatchChoice::warps_x, {1, 2, 4, 7});
  choices = Vary(choices, &PatchChoice::warps_y, {1, 2, 4});
  choices = Vary(choices, &PatchChoice::warps_k, {1, 2, 4, 8});
  std::vector<std::pair<double, PatchChoice>> priced;
  for (const PatchChoice& c : choices) {
    const int64_t channels = RoundUp(int64_t{v.out_channels} * (c.slab == 0 ? v.groups : 1), 8);
    if (c.warps_x * c.warps_y * c.warps_k < 4 ||
        (c.tile_k > channels && (c.slab == 0 || c.tile_k >= 2 * channels)))
      continue;
    if (const auto launch = LaunchOf(c, *conv, gpu.environment()))
      priced.emplace_back(EstimateUs(*launch, *conv, gpu), c);
  }
  // Each is a module of its own, so there are fewer than of other kinds.
  return Cheapest(std::move(priced), count / 4,
                  [](const PatchChoice& c) { return StrategyOf("patch", c, kPatchParameters); });
}

Status AddPatch(v1::Plan& plan, const Convolution& given, const v1::Environment& gpu,
                const v1::Strategy& strategy) {
  HONE_ASSIGN_OR_RETURN(const Convolution conv, ForPatches(given, gpu));
  const auto launch = LaunchOf(ChoiceOf<PatchChoice>(strategy, kPatchParameters), conv, gpu);
  if (!launch)
    return Ineligible("its parameters do not suit the channels, or it does not fit in an SM");
  const PatchShape& s = launch->shape;
  const int64_t fragments =
      int64_t{launch->work.channel_tiles.value} * launch->work.rounds * s.fragments();
  const v1::Argument weights =
      PointerArgument(conv.workspace_slot, ReserveWorkspace(plan, 256 * fragments));

  const v1::Argument w = PointerArgument(conv.w.slot, conv.w.offset);
  v1::KernelStep first = KernelNamed("conv", "patch_weights");
  first.mutable_grid()->set_x(fragments);
  first.mutable_block()->set_x(128);
  AddKernel(plan, std::move(first), w, weights, ScalarArgument(conv.window),
            ScalarArgument(launch->work), ScalarArgument(s));

  const product::Product outline = OutlineOf(conv);
  v1::KernelStep kernel = KernelNamed("conv", "patch");
  kernel.set_tensor_cores(true);
  product::SetTypes(outline, kernel);
  auto& constants = *kernel.mutable_module()->mutable_constants();
  constants["SHAPE"] =
      fmt::format("{{{},{},{}}},{{{},{},{}}},{},{},{},{},{},{},{},{}", s.down.taps, s.down.stride,
                  s.down.dilation, s.across.taps, s.across.stride, s.across.dilation, s.in_channels,
                  s.out_channels, s.bundles, s.rows, s.warps_x, s.warps_y, s.warps_k, s.stages);
  constants["BLOCKS"] = std::to_string(launch->resident);
  constants["X_VECTORS"] = launch->x_vectors ? "true" : "false";
  constants["Y_VECTORS"] = launch->y_vectors ? "true" : "false";
  kernel.mutable_grid()->set_x(launch->blocks);
  kernel.mutable_block()->set_x(s.threads());
  kernel.set_shared_bytes(s.shared_bytes());
  AddKernel(plan, std::move(kernel), PointerArgument(conv.x.slot, conv.x.offset), w, weights,
            ScalarArgument(conv.window), ScalarArgument(launch->work),
            product::FusedArgument(outline));
  return OkStatus();
}

}  // namespace hone::kernels::conv
