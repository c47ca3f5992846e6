#include "tests/support/random_refusals.h"

#include <algorithm>
#include <array>

#include "kernels/families/conv/describe.h"
#include "tests/support/check.h"
#include "tuning/problem/tensor.h"
#include "tuning/problem/text.h"

namespace hone::test {
namespace {

// Other parameters, or packing, can avoid these.
constexpr auto kCurable = std::to_array<std::string_view>({
    "B needs packing, for its type or its strides",
    "TMA cannot pad a stage's lines",
    "TMA needs compute capability 9.0",
    "TMA needs contiguous rows or columns that are aligned to 16 bytes",
    "TMA needs dense filters, and channels that adjoin and fill multiples of 16 bytes",
    "TMA needs lines that are aligned to 16 bytes",
    "a B that is contiguous along n loads in boxes of 64 columns",
    "a block's share of B is whole periods of the swizzle",
    "a job has more than 32 tasks",
    "a job's plain loads do not fit in registers",
    "a team of that size is named 'block'",
    "a team of that size is named 'thread'",
    "a team of that size is named 'warp'",
    "a warp's columns do not suit the epilogue",
    "both factors must be contiguous along k",
    "cp.async needs lines that are aligned to its vector",
    "it needs contiguous rows or columns",
    "it needs dense filters, and channels that adjoin and fill multiples of 4 bytes",
    "its family's own parts cannot be transposed",
    "its items do not fit in registers",
    "its loads do not fit in registers",
    "its parameter pack names no factor",
    "its parameters are out of range",
    "its parameters do not suit the channels, or it does not fit in an SM",
    "its stages do not fit in shared memory",
    "its sums and loads do not fit in registers",
    "its sums do not fit in registers",
    "its tile does not suit the epilogue",
    "its tile is out of range, or narrower than its span",
    "its tile is out of range, or wider than its span",
    "k has fewer steps than cluster_k",
    "launches overlap from compute capability 9.0",
    "only plain loads can convert elements",
    "only the main loops' groups have pointers",
    "ping_pong, cluster_k and stream_k exclude each other",
    "strided loading needs a thread for each line",
    "the rows do not suit its vectors",
    "threads fetch a family's own operand, in aligned vectors",
    "wgmma transposes only elements of 16 bits",
});

std::string AttributeOr(const v1::Problem& problem, const std::string& name, const char* absent) {
  return problem.attributes().contains(name) ? problem.attributes().at(name) : absent;
}

bool ActsAsForward(const v1::Problem& problem) {
  const conv::Convolution conv = conv::ConvolutionOf(problem);
  const auto mirrors = [](const conv::Axis& axis) {
    return axis.stride == 1 && axis.pad <= (axis.taps - 1) * axis.dilation;
  };
  return conv.pass == conv::Pass::kForward ||
         (conv.pass == conv::Pass::kDataGradient && conv.window.groups == 1 &&
          std::ranges::all_of(conv.window.axes, mirrors));
}

// The reasons that no parameters avoid, each with whether it is true of the problem.
std::map<std::string, bool> ExcusesOf(const ProblemInstance& instance) {
  const v1::Problem& problem = instance.problem();
  const int capability = instance.environment().compute_capability();
  const v1::Tensor& first = problem.inputs(0);
  const int bytes = ElementBytes(first.dtype());
  const bool multiplies =
      std::set<std::string>{"dot", "cosine", "angular", "pearson", "euclidean"}.contains(
          AttributeOr(problem, "metric", "dot"));
  const auto is_ragged = [&](const v1::Tensor& tensor, int64_t unit) {
    return !IsRowMajor(tensor) || tensor.alignment() < unit ||
           *tensor.shape().rbegin() * bytes % unit != 0;
  };
  // Of one group, as the products read them.
  const int64_t channel_bytes =
      *first.shape().rbegin() / std::stoi(AttributeOr(problem, "groups", "1")) * bytes;
  return {
      {"wgmma needs compute capability 9.0", capability != 90},
      {"clusters need compute capability 9.0", capability < 90},
      {"mma.sync needs compute capability 8.0, and 8.9 for fp8",
       IsFp8(first.dtype()) && capability < 89},
      // Packing leaves factors of 16 bits as they lie.
      {"both factors must be contiguous along k",
       problem.operation() == "matmul" && bytes == 2 &&
           (*first.strides().rbegin() != 1 || problem.inputs(1).strides().rbegin()[1] != 1)},
      {"it takes no f64", bytes == 8},
      {"it takes f32 only as tf32, and no f64", bytes > 2 && !problem.numerics().tf32()},
      {"the main loops only multiply", !multiplies},
      {"it takes products of 8 or 16 bits, in rows of whole 16 bytes",
       !multiplies || bytes > 2 ||
           std::ranges::any_of(problem.inputs(),
                               [&](const v1::Tensor& input) { return is_ragged(input, 16); })},
      {"it does the forward pass in f16 and bf16", bytes != 2},
      {"it does the forward pass, and unstrided gradients of x",
       problem.operation() == "conv" && !ActsAsForward(problem)},
      {"TMA needs dense filters, and channels that adjoin and fill multiples of 16 bytes",
       channel_bytes % 16 != 0},
      {"a group's channels must fill multiples of 128 bytes",
       AttributeOr(problem, "groups", "1") != "1" && channel_bytes % 128 != 0},
      {"it needs dense filters, and channels that adjoin and fill multiples of 4 bytes",
       channel_bytes % 4 != 0},
  };
}

}  // namespace

bool Accepts(const ProblemInstance& instance, const v1::Strategy& strategy,
             std::set<std::string>& reasons) {
  const Status status = instance.Plan(strategy).status();
  const std::string reason(status.message());
  if (status.ok() || !reasons.insert(reason).second) return status.ok();
  if (status.code() != Code::kUnimplemented ||
      (std::ranges::count(kCurable, reason) == 0 && !ExcusesOf(instance)[reason]))
    FAIL_CHECK(instance.label() << " refuses " << StrategyText(strategy) << ": " << status);
  return false;
}

bool IsExcused(const ProblemInstance& instance, const std::set<std::string>& reasons) {
  std::map<std::string, bool> excuses = ExcusesOf(instance);
  return std::ranges::any_of(reasons, [&](const std::string& reason) { return excuses[reason]; });
}

std::vector<v1::Strategy> OfferedStrategies(const ProblemInstance& instance) {
  Space space([&](const v1::Strategy& strategy) -> std::optional<Drawbacks> {
    const Status status = instance.Plan(strategy).status();
    if (status.ok()) return Drawbacks();
    if (strategy.name() != "cudnn" && strategy.name() != "cublaslt")
      FAIL_CHECK(instance.label() << " refuses its own " << StrategyText(strategy) << ": "
                                  << status);
    return std::nullopt;
  });
  instance.family()->Fill(instance.problem(), instance.environment(), space);
  std::vector<v1::Strategy> strategies(space.size());
  for (size_t i = 0; i < space.size(); ++i) strategies[i] = space[i];
  REQUIRE(!strategies.empty());
  return strategies;
}

}  // namespace hone::test
