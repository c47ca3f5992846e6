#include "examples/cosface/family.h"

#include "base/numbers.h"
#include "embedded/cosface.h"
#include "examples/cosface/exact_logit.h"
#include "kernels/common/builtin_family.h"
#include "kernels/common/roles.h"
#include "kernels/product/checks.h"
#include "kernels/product/cpu/kernel.h"
#include "kernels/product/main_loops.h"
#include "tuning/problem/text.h"

namespace hone::kernels::cosface {
namespace {

// A plan names the inputs, the outputs and the workspace by their places in this order.
constexpr int kX = 0, kW = 1, kLabels = 2, kY = 3, kWorkspace = 4;

constexpr double kUsualScale = 30;
constexpr double kUsualMargin = 0.35;

StatusOr<Description> Describe(const v1::Problem& request) {
  v1::Problem problem = request;
  HONE_RETURN_IF_ERROR(Roles::Settle(problem, {{"x", "w", "labels"}}).status());
  HONE_RETURN_IF_ERROR(
      CheckAttributeNames(problem, std::array<std::string_view, 3>{"scale", "margin", "only"}));
  HONE_RETURN_IF_ERROR(RespellNumber(problem, "scale", kUsualScale));
  HONE_RETURN_IF_ERROR(RespellNumber(problem, "margin", kUsualMargin));
  HONE_RETURN_IF_ERROR(Restriction::Check(problem, product::kStrategyNames));

  const v1::Tensor& x = problem.inputs(kX);
  const v1::Tensor& w = problem.inputs(kW);
  if (x.shape_size() != 2 || w.shape_size() != 2 || x.dtype() > v1::DTYPE_F32)
    return BadInput("x and w must be matrices of f16, bf16 or f32");
  const int64_t m = x.shape(0);
  const int64_t n = w.shape(0);
  const int64_t k = x.shape(1);
  HONE_RETURN_IF_ERROR(Within("w", CheckLike(w, MakeTensor(x.dtype(), {n, k}))));
  HONE_RETURN_IF_ERROR(
      Within("labels", CheckLike(problem.inputs(kLabels), MakeTensor(v1::DTYPE_I64, {m}))));
  HONE_RETURN_IF_ERROR(SettleOutputs(problem, {MakeTensor(x.dtype(), {m, n})}));
  for (const v1::Tensor* tensor : TensorsOf(problem)) {
    if (!IsRowMajor(*tensor)) return BadInput("{} is not row-major", TensorText(*tensor));
  }

  return Description{.problem = problem,
                     .label = ProblemText(problem),
                     .empty = m == 0 || n == 0 || k == 0,
                     .cost = {.dtype = x.dtype(),
                              .operations = 2 * static_cast<double>(m * n) * static_cast<double>(k),
                              .bytes_read = BytesOf(x) + BytesOf(w),
                              .bytes_written = BytesOf(problem.outputs(0))}};
}

// x times the transpose of w, with a Margin for an epilogue.
product::Job JobOf(const v1::Problem& problem) {
  const auto buffer = [tensors = TensorsOf(problem)](int slot) {
    return product::Buffer{slot, tensors[slot]->dtype(), tensors[slot]->alignment()};
  };
  const int64_t m = problem.inputs(kX).shape(0);
  const int64_t n = problem.inputs(kW).shape(0);
  const int64_t k = problem.inputs(kX).shape(1);
  product::Product product;
  product.shape = {
      .batch = 1, .m = m, .n = n, .k = k, .a = {0, k, 1}, .b = {0, 1, k}, .c = {0, n, 1}};
  product.a = buffer(kX);
  product.b = buffer(kW);
  product.c = buffer(kY);
  product.workspace_slot = kWorkspace;

  v1::Argument margin = RecordArgument(
      Margin{.output = {nullptr, product.shape.c},
             .rows = m,
             .columns = n,
             .labels = nullptr,
             .scale = static_cast<float>(*NumberOf(problem, "scale", kUsualScale)),
             .margin = static_cast<float>(*NumberOf(problem, "margin", kUsualMargin))});
  BindAddress(margin, offsetof(Margin, output), kY);
  BindAddress(margin, offsetof(Margin, labels), kLabels);
  return {.family = "cosface",
          .product = product,
          .epilogue = {{{"examples/cosface/margin.h", "cosface::Margin", margin}}}};
}

// A random integer is no class, so with random labels a kernel that forgot the margin would pass.
std::vector<worker::Check> ChecksOf(const product::Job& job) {
  const product::Shape& s = job.product.shape;
  std::vector<int64_t> labels(s.m);
  for (int64_t row = 0; row < s.m && s.n > 0; ++row) labels[row] = row * 7919 % s.n;

  const auto margin =
      ValueOf<Margin>(EpilogueOf(job, job.product).argument.record().bytes().data());
  std::vector<worker::Check> checks = ChecksFor(job.product);
  for (worker::Check& check : checks) {
    (*check.mutable_samples())[kLabels] = SampleBytes(labels);
    // The epilogue scales the sum's error, and rounds twice more.
    check.set_absolute(check.absolute() * margin.scale);
    check.set_relative(check.relative() + 2 * UnitRoundoff(v1::DTYPE_F32));
  }
  return checks;
}

Reference ReferenceFor(const product::Job& job, v1::DeviceKind kind) {
  const product::Shape& s = job.product.shape;
  const v1::DType dtype = job.product.a.dtype;
  const v1::Argument margin = EpilogueOf(job, job.product).argument;
  if (kind == v1::DEVICE_KIND_CPU) {
    return {HostPlan("cosface_reference", {SlotArgument(kX), SlotArgument(kW), ScalarArgument(s.k),
                                           margin, ScalarArgument(dtype)}),
            ChecksOf(job)};
  }
  v1::KernelStep kernel;
  kernel.mutable_module()->set_source("examples/cosface/reference.cu");
  (*kernel.mutable_module()->mutable_constants())["ELEMENT"] = ElementName(dtype);
  kernel.set_function("hone_cosface_reference");
  kernel.mutable_grid()->set_x(CeilDiv(s.m * s.n, 256));
  kernel.mutable_block()->set_x(256);
  return {KernelPlan(kernel, SlotArgument(kX), SlotArgument(kW), ScalarArgument(s.k), margin),
          ChecksOf(job)};
}

void RunReference(std::span<void* const> arguments) {
  const auto to = ValueOf<Margin>(arguments[3]);
  const auto run = [&]<typename Element>(Element) {
    for (i64 index = 0; index < to.rows * to.columns; ++index)
      WriteExactLogit(ValueOf<const Element*>(arguments[0]), ValueOf<const Element*>(arguments[1]),
                      ValueOf<i64>(arguments[2]), to, index);
  };
  WithFloat(ValueOf<v1::DType>(arguments[4]), run);
}

}  // namespace

void Register(Registry& registry) {
  registry.Add(NewBuiltinFamily<product::Job>(
      {.operation = "cosface",
       .checksum = embedded::kChecksum,
       .gpu_checksum = embedded::kGpuChecksum,
       .sources = embedded::Sources(),
       .host_functions = {{"cosface_blocked", product::RunBlocked<Margin>},
                          {"cosface_reference", RunReference}}},
      {Describe, JobOf, product::CpuGuesses, product::AddCpuStep, product::GpuGuesses,
       product::AddGpuSteps, ReferenceFor}));
}

}  // namespace hone::kernels::cosface
