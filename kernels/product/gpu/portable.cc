#include "kernels/product/gpu/portable.h"

#include <algorithm>
#include <array>

#include "base/numbers.h"
#include "kernels/common/parameters.h"
#include "tuning/problem/tensor.h"

namespace hone::kernels::product {
namespace {

using portable::Reading;
using portable::Transfer;

constexpr int64_t kMaxPitchBytes = 1 << 22;  // A tile's offsets have 32 bits.

constexpr auto kLoadings = std::to_array<std::string_view>({"cyclic", "strided", "tilewise"});
constexpr auto kTransfers = std::to_array<std::string_view>({"plain", "async", "tma"});

constexpr auto kPortableParameters = std::to_array<Parameter<PortableChoice>>({
    {"tile_m", &PortableChoice::tile_m},
    {"tile_n", &PortableChoice::tile_n},
    {"tile_k", &PortableChoice::tile_k},
    {"warps_m", &PortableChoice::warps_m},
    {"warps_n", &PortableChoice::warps_n},
    {"stages", &PortableChoice::stages},
    {"loading", &PortableChoice::loading, kLoadings},
    {"transfer_a", &PortableChoice::transfer_a, kTransfers},
    {"transfer_b", &PortableChoice::transfer_b, kTransfers},
    {"vector", &PortableChoice::vector},
    {"swizzled", &PortableChoice::swizzled},
    {"precomputed", &PortableChoice::precomputed},
    {"interleaved", &PortableChoice::interleaved},
});

bool IsInRange(const PortableChoice& c, int staged_bytes) {
  const auto is_side = [](int tile, int warps) {
    return IsOneOf(tile, {32, 64, 128, 256}) && IsOneOf(warps, {1, 2, 4}) && tile >= 16 * warps;
  };
  return is_side(c.tile_m, c.warps_m) && is_side(c.tile_n, c.warps_n) &&
         IsOneOf(c.tile_k * staged_bytes, {64, 128, 256}) && c.stages >= 2 && c.stages <= 8 &&
         std::min({c.loading, c.transfer_a, c.transfer_b}) >= 0 && IsOneOf(c.vector, {4, 8, 16});
}

// The registers that a reader holds across the multiplies.
int RegistersOf(const Reading& reading, const Lines& lines) {
  if (reading.transfer == Transfer::kTma) return 0;
  const int words = static_cast<int>(reading.vector_bytes) / 4;
  const int loaded = lines.grain >= 4 * words ? words : 2 * words + 1;
  return static_cast<int>(reading.tasks()) * (reading.transfer == Transfer::kPlain ? loaded : 0) +
         8;
}

std::string ReadingText(const Reading& r) {
  return fmt::format("{{{},{},{}}},Loading({}),Transfer({}),{},{},{}", r.stage.lines,
                     r.stage.line_bytes, r.stage.swizzled, static_cast<int>(r.loading),
                     static_cast<int>(r.transfer), r.vector_bytes, r.precomputed, r.warps);
}

v1::KernelStep KernelOf(const Job& job, const PortableLaunch& launch,
                        const PortableOperands& operands) {
  const portable::Geometry& g = launch.shape;
  v1::KernelStep kernel = LoopKernel("portable", job, operands.product);
  kernel.set_tensor_cores(operands.product.a.dtype != v1::DTYPE_F32 || operands.product.tf32);
  auto& constants = *kernel.mutable_module()->mutable_constants();
  constants["STAGED"] = operands.converts() ? "F16" : "ELEMENT_A";
  constants["READING_A"] = ReadingText(launch.a);
  constants["READING_B"] = ReadingText(launch.b);
  constants["STORE"] = fmt::format("StoreKind({})", static_cast<int>(launch.store));
  constants["GRAIN"] = std::to_string(operands.c ? operands.c->grain : 16);
  constants["BLOCKS"] = std::to_string(launch.resident);
  constants["GEOMETRY"] = fmt::format("{},{},{},{},{},{},{}", g.tile_m, g.tile_n, g.tile_k,
                                      g.warps_m, g.warps_n, g.stages, g.interleaved);
  kernel.mutable_block()->set_x(32 * g.warps());
  kernel.set_shared_bytes(launch.shared_bytes);
  return kernel;
}

// A, or the transpose of B.
Operand OperandOf(const OperandMaker& own, const char* element, const Product& product,
                  const Lines& lines, bool along_k, const Strides& strides,
                  const Reading& reading) {
  const auto stage_lines = static_cast<int>(reading.stage.lines);
  if (own) return own(stage_lines);
  return {
      {"kernels/device/portable/matrix_source.cuh",
       fmt::format("MatrixOperand<{},Major::{},{}>", element, along_k ? "kK" : "kMn", lines.grain),
       MatrixArgument(lines.buffer, strides)},
      reading.transfer == Transfer::kTma
          ? MapArgument(lines, product.shape.batch, static_cast<int>(reading.stage.panel_bytes()),
                        stage_lines)
          : NoMapArgument()};
}

Status PortableEligibility(const Job& job, const v1::Environment& gpu) {
  return PortableOperandsOf(job, gpu).status();
}

double PortableUs(const Job& job, const Hardware& gpu, const v1::Strategy& strategy) {
  const PortableChoice choice = PortableChoice::Of(strategy);
  const StatusOr<PortableOperands> operands = PortableOperandsOf(job, gpu.environment());
  if (!operands.ok() || PortableRefusal(choice, *operands) != nullptr) return 0;
  return EstimateUs(choice, *operands, gpu);
}

Status AddPortable(v1::Plan& plan, const Job& job, const v1::Environment& gpu,
                   const v1::Strategy& strategy) {
  HONE_ASSIGN_OR_RETURN(const PortableOperands operands, PortableOperandsOf(job, gpu));
  const PortableChoice choice = PortableChoice::Of(strategy);
  if (const char* refusal = PortableRefusal(choice, operands)) return Ineligible("{}", refusal);
  if (!job.TakesStripsOf(choice.tile_n / choice.warps_n))
    return Ineligible("a warp's columns do not suit the epilogue");
  const PortableLaunch launch = PortableLaunchOf(choice, operands);

  const Product& product = job.product;
  const Shape& s = product.shape;
  // A band is about as high as a wave is wide.
  const auto tiles = TileOrder::Of(CeilDiv(s.m, choice.tile_m), CeilDiv(s.n, choice.tile_n),
                                   s.batch, 2048 / choice.tile_m);
  Operand a =
      OperandOf(job.a, "ELEMENT_A", product, operands.a, operands.a.are_rows, s.a, launch.a);
  Operand b = OperandOf(job.b, "ELEMENT_B", product, operands.b, !operands.b.are_rows,
                        s.b.Transposed(), launch.b);
  v1::KernelStep& kernel = *plan.add_steps()->mutable_kernel() = KernelOf(job, launch, operands);
  kernel.mutable_grid()->set_x(tiles.size);
  AddArguments(kernel, ScalarArgument(tiles), ScalarArgument(static_cast<int>(s.k)),
               Attach("A", std::move(a.part), kernel), Attach("B", std::move(b.part), kernel),
               Attach("EPILOGUE", EpilogueOf(job, product), kernel), std::move(a.map),
               std::move(b.map), Attach("SCHEDULER", SchedulerOf(job), kernel));
  return OkStatus();
}

}  // namespace

const MainLoop kPortableLoop = {"portable", PortableEligibility, PortableGuesses, PortableUs,
                                AddPortable};

int SharedBytesOf(int compute_capability) {
  if (IsOneOf(compute_capability, {90, 100, 103, 110})) return 227 * 1024;
  return (IsOneOf(compute_capability, {80, 87}) ? 163 : 99) * 1024;
}

bool PortableOperands::converts() const { return IsFp8(product.a.dtype); }
int PortableOperands::staged_bytes() const {
  return converts() ? 2 : ElementBytes(product.a.dtype);
}

PortableChoice PortableChoice::Of(const v1::Strategy& strategy) {
  return ChoiceOf<PortableChoice>(strategy, kPortableParameters);
}

v1::Strategy PortableChoice::ToStrategy() const {
  return StrategyOf("portable", *this, kPortableParameters);
}

StatusOr<PortableOperands> PortableOperandsOf(const Job& job, const v1::Environment& gpu) {
  const Product& product = job.product;
  if (gpu.compute_capability() < 80) return Ineligible("it needs compute capability 8.0");
  if (product.a.dtype == v1::DTYPE_F64) return Ineligible("it takes no f64");
  const Shape& s = product.shape;
  if (s.k == 0) return Ineligible("k is zero");
  if (std::max({s.m, s.n, s.k, s.batch * CeilDiv(s.m, 32) * CeilDiv(s.n, 32)}) > kMaxExtent)
    return Ineligible("a size or the number of tiles is beyond 2^28");
  const std::optional<Lines> a = LinesOfA(product);
  const std::optional<Lines> b = LinesOfB(product);
  if (!a || !b) return Ineligible("it needs contiguous rows or columns");
  if (std::max(a->pitch, b->pitch) * ElementBytes(product.a.dtype) > kMaxPitchBytes)
    return Ineligible("its lines must be at most 4 MiB apart");
  return PortableOperands{
      .product = product,
      .a = *a,
      .b = *b,
      .c = RowsToStore(job, product),
      .own_a = job.a != nullptr,
      .own_b = job.b != nullptr,
      .compute_capability = gpu.compute_capability(),
      .has_tma = gpu.compute_capability() >= 90 && !gpu.versions().contains("ptx")};
}

PortableLaunch PortableLaunchOf(const PortableChoice& c, const PortableOperands& operands) {
  const auto u = [](int value) { return static_cast<u32>(value); };
  const portable::Geometry g{u(c.tile_m),  u(c.tile_n), u(c.tile_k),       u(c.warps_m),
                             u(c.warps_n), u(c.stages), c.interleaved != 0};
  const auto reading = [&](u32 extent, bool along_k, int transfer) {
    return Reading{.stage = {.lines = along_k ? extent : g.tile_k,
                             .line_bytes = (along_k ? g.tile_k : extent) * operands.staged_bytes(),
                             .swizzled = c.swizzled != 0},
                   .loading = static_cast<portable::Loading>(c.loading),
                   .transfer = static_cast<Transfer>(transfer),
                   .vector_bytes = u(c.vector),
                   .precomputed = c.precomputed != 0,
                   .warps = g.warps()};
  };
  const Reading a = reading(g.tile_m, operands.a.are_rows, c.transfer_a);
  const Reading b = reading(g.tile_n, !operands.b.are_rows, c.transfer_b);
  const StoreKind store = operands.c ? StoreKind::kRows : StoreKind::kDirect;
  const int warp_m = c.tile_m / c.warps_m;
  const int warp_n = c.tile_n / c.warps_n;
  const int scratch =
      c.warps_m * c.warps_n * ScratchBytes(store, warp_n, ElementBytes(operands.product.c.dtype));
  const bool by_fma = operands.staged_bytes() == 4 && !operands.product.tf32;
  const int two_steps = by_fma ? warp_m + 2 * warp_n : (warp_m + warp_n) / 2;
  const int registers = warp_m * warp_n / 32 + two_steps + RegistersOf(a, operands.a) +
                        RegistersOf(b, operands.b) + 24;
  const int shared_bytes =
      std::max(scratch, static_cast<int>(ReaderBytes(a, g.stages) + ReaderBytes(b, g.stages)));
  const int resident = std::min({2048 / (c.warps_m * c.warps_n) / registers,
                                 SharedBytesOf(operands.compute_capability) / shared_bytes, 4});
  return {g, a, b, store, shared_bytes, registers, resident};
}

const char* PortableRefusal(const PortableChoice& c, const PortableOperands& operands) {
  if (!IsInRange(c, operands.staged_bytes())) return "its parameters are out of range";
  const PortableLaunch launch = PortableLaunchOf(c, operands);
  for (const auto& [reading, lines, own] : {std::tie(launch.a, operands.a, operands.own_a),
                                            std::tie(launch.b, operands.b, operands.own_b)}) {
    if (own && (reading.transfer == Transfer::kTma || c.vector > lines.alignment))
      return "threads fetch a family's own operand, in aligned vectors";
    if (reading.transfer == Transfer::kTma && !operands.has_tma)
      return "TMA needs compute capability 9.0, and a compiler that knows the card";
    if (const char* refusal = reading.Refusal(lines.alignment, operands.converts())) return refusal;
  }
  if (launch.registers > std::min(2048 / (c.warps_m * c.warps_n), 255))
    return "its sums and loads do not fit in registers";
  if (launch.shared_bytes > SharedBytesOf(operands.compute_capability))
    return "its stages do not fit in shared memory";
  return nullptr;
}

}  // namespace hone::kernels::product
