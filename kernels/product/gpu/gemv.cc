// The main loop of gemv.cu.
#include <algorithm>
#include <array>
#include <bit>

#include "base/numbers.h"
#include "kernels/common/parameters.h"
#include "kernels/product/gpu/traffic.h"
#include "kernels/product/main_loops.h"
#include "tuning/problem/tensor.h"

namespace hone::kernels::product {
namespace {

constexpr int kMostGemvRows = 32;  // Each 16 read all of B again.
constexpr int kMaxGridSide = 65535;
constexpr int kRunBytes = 64;

struct GemvChoice {
  int tile_m = 0;
  int tile_n = 0;
  int warps = 0;
  int depth = 0;
};

constexpr auto kGemvParameters = std::to_array<Parameter<GemvChoice>>({
    {"tile_m", &GemvChoice::tile_m},
    {"tile_n", &GemvChoice::tile_n},
    {"warps", &GemvChoice::warps},
    {"depth", &GemvChoice::depth},
});

struct Grains {
  int a, b;
};

StatusOr<Grains> GrainsOf(const Job& job, const v1::Environment& gpu) {
  if (!job.is_elementwise()) return Ineligible("it takes matrices, and finishes single elements");
  const Product& product = job.product;
  if (gpu.compute_capability() < (IsFp8(product.a.dtype) ? 89 : 80))
    return Ineligible("mma.sync needs compute capability 8.0, and 8.9 for fp8");
  if (ElementBytes(product.a.dtype) > 2 && !product.tf32)
    return Ineligible("it takes f32 only as tf32, and no f64");
  const Shape& s = product.shape;
  if (std::max(s.n, s.k) > kMaxExtent || std::max(s.m, s.batch) > kMaxGridSide)
    return Ineligible("its sizes are too large");
  const std::optional<Lines> a = LinesOfA(product);
  const std::optional<Lines> b = LinesOfB(product);
  if (!a || !b || !a->are_rows || b->are_rows)
    return Ineligible("both factors must be contiguous along k");
  // Fetch has only two cases, so no more modules than that.
  const auto coarse = [&](int grain) { return grain == 16 ? 16 : ElementBytes(product.a.dtype); };
  return Grains{coarse(a->grain), coarse(b->grain)};
}

// Loads under way, lines' addresses and lengths, sums, and a few more.
int RegistersOf(const GemvChoice& c, const Grains& grains) {
  const auto of = [&](int lines, int grain) {
    return lines / 8 * (c.depth * (grain == 16 ? 4 : 9) + 3);
  };
  return of(c.tile_m, grains.a) + of(c.tile_n, grains.b) + c.tile_n / 2 + 24;
}

// That the registers allow. One module serves blocks of any size up to this.
int MostWarps(const GemvChoice& c, const Grains& grains) {
  const int registers = RegistersOf(c, grains);
  return registers > 255 ? 0 : static_cast<int>(std::bit_floor(std::min(2048U / registers, 32U)));
}

const char* GemvRefusal(const GemvChoice& c, const Grains& grains) {
  if (!IsOneOf(c.tile_m, {8, 16}) || c.tile_n < 8 || c.tile_n % 8 != 0 || c.warps < 1 ||
      c.warps > 32 || c.depth < 1 || c.depth > 16)
    return "its parameters are out of range";
  if (c.warps > MostWarps(c, grains)) return "its loads do not fit in registers";
  if (c.warps * c.tile_m * c.tile_n * 4 > 48 * 1024) return "its sums do not fit in shared memory";
  return nullptr;
}

// These are fitted to timings on an H100.
constexpr Fitted kHeadStartUs{0.3};  // Over a kernel that sets up stages.
constexpr Fitted kTripUs{0.84};
constexpr Fitted kL1ByteUs{1.4e-5};
// Memory is quickest when a warp takes whole bursts of 256 bytes, and few lines are read at once.
constexpr Fitted kShortBursts{1.03};
constexpr Fitted kCrowdingByteUs{1.6e-5};

double EstimateUs(const GemvChoice& c, const Grains& grains, const Product& product,
                  const Hardware& gpu) {
  const Shape& s = product.shape;
  const int64_t line_bytes = s.k * ElementBytes(product.a.dtype);
  const int64_t blocks = s.batch * CeilDiv(s.m, c.tile_m) * CeilDiv(s.n, c.tile_n);
  const int64_t resident = std::clamp(2048 / c.warps / RegistersOf(c, grains), 1, 64 / c.warps);
  const int64_t trips = CeilDiv(blocks, resident * gpu.processors()) *
                        CeilDiv(line_bytes, int64_t{c.warps} * c.depth * kRunBytes);
  const int64_t each = CeilDiv(blocks, gpu.processors());
  const double l1 =
      gpu[kL1ByteUs] * gpu.clock() *
      static_cast<double>(each * line_bytes * (c.tile_n + std::min<int64_t>(s.m, c.tile_m)));
  const double memory = TrafficUs(product, gpu) * (c.depth == 4 ? 1 : gpu[kShortBursts]);
  const double crowding =
      gpu[kCrowdingByteUs] *
      static_cast<double>(std::min(resident, each) * c.tile_n * c.warps * c.depth * kRunBytes);
  return gpu.LaunchUs() - gpu[kHeadStartUs] +
         Slowest({gpu[kTripUs] * static_cast<double>(trips), memory, l1}) + crowding;
}

Status GemvEligibility(const Job& job, const v1::Environment& gpu) {
  return GrainsOf(job, gpu).status();
}

double GemvUs(const Job& job, const Hardware& gpu, const v1::Strategy& strategy) {
  const StatusOr<Grains> grains = GrainsOf(job, gpu.environment());
  const auto c = ChoiceOf<GemvChoice>(strategy, kGemvParameters);
  if (!grains.ok() || GemvRefusal(c, *grains) != nullptr) return 0;
  return EstimateUs(c, *grains, job.product, gpu);
}

Guesses GemvGuesses(const Job& job, const Hardware& gpu, size_t count) {
  const Product& product = job.product;
  const StatusOr<Grains> grains = GrainsOf(job, gpu.environment());
  if (!grains.ok() || product.shape.m > kMostGemvRows || product.shape.k == 0) return {};
  std::vector<GemvChoice> choices = {{.tile_m = product.shape.m <= 8 ? 8 : 16}};
  choices = Vary(choices, &GemvChoice::tile_n, {8, 16, 24});
  choices = Vary(choices, &GemvChoice::warps, {2, 4, 8, 16, 32});
  choices = Vary(choices, &GemvChoice::depth, {2, 4});
  std::vector<std::pair<double, GemvChoice>> priced;
  for (const GemvChoice& c : choices) {
    // Half as many loads would cover all of k.
    const bool excessive =
        c.warps * c.depth > 4 && int64_t{c.warps} * c.depth / 2 * kRunBytes >=
                                     product.shape.k * ElementBytes(product.a.dtype);
    if (GemvRefusal(c, *grains) == nullptr && !excessive)
      priced.emplace_back(EstimateUs(c, *grains, product, gpu), c);
  }
  return Cheapest(std::move(priced), count,
                  [](const GemvChoice& c) { return StrategyOf("gemv", c, kGemvParameters); });
}

Status AddGemv(v1::Plan& plan, const Job& job, const v1::Environment& gpu,
               const v1::Strategy& strategy) {
  HONE_ASSIGN_OR_RETURN(const Grains grains, GrainsOf(job, gpu));
  const auto c = ChoiceOf<GemvChoice>(strategy, kGemvParameters);
  if (const char* refusal = GemvRefusal(c, grains)) return Ineligible("{}", refusal);

  const Product& product = job.product;
  const Shape& s = product.shape;
  v1::KernelStep kernel = LoopKernel("gemv", job, product);
  kernel.set_tensor_cores(true);
  v1::Argument epilogue = Attach("EPILOGUE", EpilogueOf(job, product), kernel);
  for (const auto& [name, value] : {std::pair("GRAIN_A", grains.a),
                                    {"GRAIN_B", grains.b},
                                    {"TILE_M", c.tile_m},
                                    {"TILE_N", c.tile_n},
                                    {"MOST_WARPS", MostWarps(c, grains)},
                                    {"DEPTH", c.depth}})
    (*kernel.mutable_module()->mutable_constants())[name] = std::to_string(value);
  kernel.mutable_grid()->set_x(CeilDiv(s.n, c.tile_n));
  kernel.mutable_grid()->set_y(CeilDiv(s.m, c.tile_m));
  kernel.mutable_grid()->set_z(s.batch);
  kernel.mutable_block()->set_x(32 * c.warps);
  kernel.set_shared_bytes(c.warps * c.tile_m * c.tile_n * 4);
  AddKernel(plan, std::move(kernel), ScalarArgument(static_cast<int>(s.k)),
            MatrixArgument(product.a, s.a), MatrixArgument(product.b, s.b.Transposed()),
            std::move(epilogue));
  return OkStatus();
}

}  // namespace

const MainLoop kGemvLoop = {"gemv", GemvEligibility, GemvGuesses, GemvUs, AddGemv};

}  // namespace hone::kernels::product
