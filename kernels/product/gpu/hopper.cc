#include "kernels/product/gpu/hopper.h"

#include <algorithm>
#include <array>

#include "base/numbers.h"
#include "kernels/common/parameters.h"
#include "tuning/problem/tensor.h"

namespace hone::kernels::product {
namespace {

using hopper::kSwizzleBytes;
using hopper::kWgmmaRows;

constexpr int kMaxClusterBlocks = 8;

constexpr auto kHopperParameters = std::to_array<Parameter<HopperChoice>>({
    {"swap", &HopperChoice::swap},
    {"tile_m", &HopperChoice::tile_m},
    {"tile_n", &HopperChoice::tile_n},
    {"consumers", &HopperChoice::consumers},
    {"ping_pong", &HopperChoice::ping_pong},
    {"cluster_m", &HopperChoice::cluster_m},
    {"cluster_n", &HopperChoice::cluster_n},
    {"cluster_k", &HopperChoice::cluster_k},
    {"stream_k", &HopperChoice::stream_k},
    {"stages", &HopperChoice::stages},
    {"group", &HopperChoice::group},
});

int64_t KTilesOf(const Product& product) {
  return CeilDiv(product.shape.k * ElementBytes(product.a.dtype), kSwizzleBytes);
}

bool IsInRange(const HopperChoice& c) {
  return IsOneOf(c.consumers, {1, 2}) && IsOneOf(c.ping_pong, {0, c.consumers - 1}) &&
         IsOneOf(c.tile_m, {64, 128, 256}) &&
         (c.ping_pong != 0 || c.tile_m >= c.consumers * kWgmmaRows) &&
         (c.tile_n == 8 || (c.tile_n > 0 && c.tile_n <= 256 && c.tile_n % 16 == 0)) &&
         IsOneOf(c.cluster_m, {1, 2, 4}) && IsOneOf(c.cluster_n, {1, 2, 4}) && c.cluster_k >= 1 &&
         c.cluster_m * c.cluster_n * c.cluster_k <= kMaxClusterBlocks &&
         IsOneOf(c.stream_k, {0, 1, 2}) && c.stages >= 2 && c.stages <= kHopperStages &&
         c.group >= 1;
}

// A cluster lies within one GPC. Those have even numbers of SMs, but not equal ones: larger
// clusters reach 120 of an H100's 132.
int64_t ClustersAtOnce(int blocks, const v1::Environment& gpu) {
  return std::max((blocks <= 2 ? gpu.processors() : gpu.processors() * 10 / 11) / blocks, 1);
}

StoreKind StoreOf(const HopperChoice& choice, const HopperOperands& operands) {
  if (!operands.c) return StoreKind::kDirect;
  // TMA clips loads to the element, but stores only to the next 16 bytes.
  const bool boxed = operands.c->grain == 16 && ElementBytes(operands.product.c.dtype) == 2 &&
                     choice.tile_n % 16 == 0;
  return boxed ? StoreKind::kTma : StoreKind::kRows;
}

v1::KernelStep KernelOf(const Job& job, const HopperLaunch& launch,
                        const HopperOperands& operands) {
  const hopper::Geometry& g = launch.shape;
  v1::KernelStep kernel = LoopKernel("hopper", job, operands.product);
  kernel.set_tensor_cores(true);
  auto& constants = *kernel.mutable_module()->mutable_constants();
  constants["GRAIN"] =
      std::to_string(g.store == StoreKind::kRows && operands.c ? operands.c->grain : 16);
  constants["GEOMETRY"] =
      fmt::format("{},{},{},{},Split({}),StoreKind({}),{},{{{},{}}}", g.tile_m, g.tile_n,
                  g.consumers, g.ping_pong, static_cast<int>(g.split), static_cast<int>(g.store),
                  g.output_bytes, g.stage.a_bytes, g.stage.b_bytes);
  kernel.mutable_grid()->set_x(launch.work.clusters * launch.work.cluster_blocks.value);
  kernel.mutable_block()->set_x(g.threads());
  kernel.set_cluster_blocks(launch.work.cluster_blocks.value);
  kernel.set_shared_bytes(g.shared_bytes(launch.work));
  return kernel;
}

// A or B. Its tile has `extent` of m or n, and so many blocks share the fetching.
Operand OperandOf(const OperandMaker& own, const char* element, const Product& product,
                  const Lines& lines, bool along_k, int extent, int sharers) {
  const int box_lines = (along_k ? extent : 64) / sharers;  // As TiledLoader has them.
  if (own) return own(box_lines);
  v1::Argument map = MapArgument(lines, product.shape.batch, kSwizzleBytes, box_lines);
  map.mutable_tensor_map()->set_tf32(product.tf32);
  return {{"kernels/device/hopper/tiled_loader.cuh",
           fmt::format("MatrixOperand<{},Major::{}>", element, along_k ? "kK" : "kMn"),
           ScalarArgument(int{lines.batch_stride != 0})},
          std::move(map)};
}

Status HopperEligibility(const Job& job, const v1::Environment& gpu) {
  return HopperOperandsOf(job, gpu, false).status();
}

double HopperUs(const Job& job, const Hardware& gpu, const v1::Strategy& strategy) {
  const HopperChoice choice = HopperChoice::Of(strategy);
  const auto operands = HopperOperandsOf(job, gpu.environment(), choice.swap != 0);
  if (!operands.ok() || HopperRefusal(choice, *operands) != nullptr) return 0;
  return EstimateUs(HopperLaunchOf(choice, *operands, gpu.environment()), *operands, gpu);
}

Status AddHopper(v1::Plan& plan, const Job& job, const v1::Environment& gpu,
                 const v1::Strategy& strategy) {
  const HopperChoice choice = HopperChoice::Of(strategy);
  HONE_ASSIGN_OR_RETURN(const HopperOperands operands,
                        HopperOperandsOf(job, gpu, choice.swap != 0));
  HONE_ASSIGN_OR_RETURN(auto started, StartHopperKernel(plan, job, choice, operands, gpu));
  auto& [kernel, shape] = started;
  auto [a, b, output_map, epilogue] = HopperPartsOf(job, choice, operands, shape);
  AddArguments(kernel, Attach("A", std::move(a.part), kernel),
               Attach("B", std::move(b.part), kernel), std::move(a.map), std::move(b.map),
               std::move(output_map), Attach("EPILOGUE", std::move(epilogue), kernel),
               Attach("SCHEDULER", SchedulerOf(job), kernel));
  AddKernel(plan, std::move(kernel));
  return OkStatus();
}

}  // namespace

const MainLoop kHopperLoop = {"hopper", HopperEligibility, HopperGuesses, HopperUs, AddHopper};

HopperChoice HopperChoice::Of(const v1::Strategy& strategy) {
  return ChoiceOf<HopperChoice>(strategy, kHopperParameters);
}

v1::Strategy HopperChoice::ToStrategy() const {
  return StrategyOf("hopper", *this, kHopperParameters);
}

StatusOr<HopperOperands> HopperOperandsOf(const Job& job, const v1::Environment& gpu, bool swap) {
  if (gpu.compute_capability() != 90) return Ineligible("wgmma needs compute capability 9.0");
  if (swap && !job.transposes()) return Ineligible("its family's own parts cannot be transposed");
  const Product product = swap ? Transposed(job.product) : job.product;
  const int size = ElementBytes(product.a.dtype);
  if (size > 2 && !product.tf32) return Ineligible("it takes f32 only as tf32, and no f64");
  const Shape& s = product.shape;
  if (s.k == 0) return Ineligible("k is zero");
  if (std::max({s.m, s.n, s.k, s.batch * CeilDiv(s.m, 64) * CeilDiv(s.n, 8)}) > kMaxExtent)
    return Ineligible("a size or the number of tiles is beyond 2^28");
  const std::optional<Lines> a = LinesOfA(product);
  const std::optional<Lines> b = LinesOfB(product);
  if (!a || !b || std::min(a->alignment, b->alignment) < 16)
    return Ineligible("TMA needs contiguous rows or columns that are aligned to 16 bytes");
  HopperOperands operands{product, *a, *b, RowsToStore(job, product)};
  if (size != 2 && !(operands.a_along_k() && operands.b_along_k()))
    return Ineligible("wgmma transposes only elements of 16 bits");
  return operands;
}

const char* HopperRefusal(const HopperChoice& c, const HopperOperands& operands) {
  if (!IsInRange(c)) return "its parameters are out of range";
  const int sums = c.tile_m / (c.ping_pong != 0 ? 1 : c.consumers) * c.tile_n / 128;
  if (sums * (IsFp8(operands.product.a.dtype) ? 2 : 1) > hopper::kMostAccumulators)
    return "its sums do not fit in registers";
  if (!operands.b_along_k() && c.tile_n % 64 != 0)
    return "a B that is contiguous along n loads in boxes of 64 columns";
  if (c.tile_n % (8 * c.cluster_m) != 0)
    return "a block's share of B is whole periods of the swizzle";
  if (c.ping_pong + (c.cluster_k > 1 ? 1 : 0) + (c.stream_k > 0 ? 1 : 0) > 1)
    return "ping_pong, cluster_k and stream_k exclude each other";
  if (c.cluster_k > KTilesOf(operands.product)) return "k has fewer steps than cluster_k";
  return nullptr;
}

HopperLaunch HopperLaunchOf(const HopperChoice& c, const HopperOperands& operands,
                            const v1::Environment& gpu) {
  const Shape& s = operands.product.shape;
  hopper::Geometry shape{.tile_m = c.tile_m,
                         .tile_n = c.tile_n,
                         .consumers = c.consumers,
                         .ping_pong = c.ping_pong != 0,
                         .split = c.cluster_k > 1 ? hopper::Split::kCluster : hopper::Split::kNone,
                         .store = StoreOf(c, operands),
                         .output_bytes = ElementBytes(operands.product.c.dtype),
                         .stage = {c.tile_m * kSwizzleBytes, c.tile_n * kSwizzleBytes}};
  const int blocks = c.cluster_m * c.cluster_n * c.cluster_k;
  hopper::Schedule work{
      .stages = c.stages,
      .cluster_m = static_cast<u32>(c.cluster_m),
      .cluster_n = static_cast<u32>(c.cluster_n),
      .cluster_k = Divisor::Of(c.cluster_k),
      .cluster_blocks = Divisor::Of(blocks),
      .units = TileOrder::Of(CeilDiv(s.m, int64_t{c.tile_m} * c.cluster_m),
                             CeilDiv(s.n, int64_t{c.tile_n} * c.cluster_n), s.batch, c.group),
      .k_tiles = static_cast<int>(KTilesOf(operands.product))};
  const int64_t units = work.units.size;
  const int64_t at_once = ClustersAtOnce(blocks, gpu);
  // The fewest clusters that need no more waves: the others would only draw power.
  int64_t clusters = c.cluster_k > 1 ? units : CeilDiv(units, CeilDiv(units, at_once));
  if (c.stream_k > 0) {
    shape.split = hopper::Split::kStream;
    work.streamed = static_cast<int>(std::min(units, units % at_once + (c.stream_k - 1) * at_once));
    const int64_t steps = int64_t{work.streamed} * work.k_tiles;
    work.share = static_cast<int>(CeilDiv(steps, at_once));
    clusters = units > work.streamed ? at_once : CeilDiv(steps, work.share);
  }
  work.clusters = static_cast<int>(clusters);
  return {shape, work, at_once};
}

StatusOr<HopperKernel> StartHopperKernel(v1::Plan& plan, const Job& job, const HopperChoice& choice,
                                         const HopperOperands& operands,
                                         const v1::Environment& gpu) {
  if (const char* refusal = HopperRefusal(choice, operands)) return Ineligible("{}", refusal);
  if (!job.TakesStripsOf(choice.tile_n)) return Ineligible("its tile does not suit the epilogue");
  const HopperLaunch launch = HopperLaunchOf(choice, operands, gpu);
  const auto& [g, work, at_once] = launch;
  if (g.shared_bytes(work) > kHopperSharedBytes)
    return Ineligible("its stages do not fit in shared memory");
  if (int64_t{work.streamed} * work.k_tiles > INT32_MAX / 2)
    return Ineligible("it would stream more than 2^30 steps");
  const int64_t mailboxes =
      work.streamed == 0
          ? 0
          : ReserveWorkspace(plan, int64_t{work.clusters} * work.sharers() * g.mailbox_bytes());

  v1::KernelStep kernel = KernelOf(job, launch, operands);
  AddArguments(kernel, ScalarArgument(work),
               PointerArgument(operands.product.workspace_slot, mailboxes));
  return HopperKernel{std::move(kernel), g};
}

HopperParts HopperPartsOf(const Job& job, const HopperChoice& choice,
                          const HopperOperands& operands, const hopper::Geometry& shape) {
  const Product& product = operands.product;
  return {OperandOf(job.a, "ELEMENT_A", product, operands.a, operands.a_along_k(), shape.tile_m,
                    choice.cluster_n),
          OperandOf(job.b, "ELEMENT_B", product, operands.b, operands.b_along_k(), shape.tile_n,
                    choice.cluster_m),
          shape.store == StoreKind::kTma && operands.c
              ? MapArgument(*operands.c, product.shape.batch,
                            2 * BoxColumns(shape.store, shape.tile_n, 2), kStripHeight)
              : NoMapArgument(),
          EpilogueOf(job, product)};
}

}  // namespace hone::kernels::product
