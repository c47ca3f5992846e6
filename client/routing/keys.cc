#include "client/routing/keys.h"

#include <absl/strings/str_split.h>

#include "tuning/problem/anchor.h"
#include "tuning/problem/numerics.h"
#include "tuning/problem/tensor.h"

namespace hone::routing {
namespace {

constexpr int kTransferBytes = 16;

static_assert(Operand::kMostRank == kMaxRank);
static_assert(int{v1::DTYPE_F16} == static_cast<int>(Type::kF16) &&
              int{v1::DTYPE_I8} == static_cast<int>(Type::kI8) &&
              int{v1::DTYPE_I64} == static_cast<int>(Type::kI64));

StatusOr<v1::Tensor> TensorOf(const Operand& operand) {
  v1::Tensor tensor;
  tensor.set_dtype(static_cast<v1::DType>(operand.type));
  tensor.mutable_shape()->Assign(operand.sizes.begin(), operand.sizes.begin() + operand.rank);
  tensor.mutable_strides()->Assign(operand.strides.begin(), operand.strides.begin() + operand.rank);
  tensor.set_alignment(operand.alignment);
  return Canonical(std::move(tensor));
}

}  // namespace

Key::Key(const LibraryCall& call, std::optional<v1::Level> level) {
  Add(call.name);
  Add(call.settings);
  Add(call.refusal);
  for (const Problem& problem : call.problems()) {
    Add(problem.operation);
    Add(problem.attributes);
    for (const Operand& operand : problem.operands()) {
      Add(static_cast<int>(operand.type) << 8 | operand.rank);
      level ? AddRoughly(operand, *level) : AddExactly(operand);
    }
  }
}

void Key::AddExactly(const Operand& operand) {
  Add(operand.alignment);
  for (int i = 0; i < operand.rank; ++i) {
    Add(operand.sizes[i]);
    Add(operand.sizes[i] == 1 ? 0 : operand.strides[i]);
  }
}

void Key::AddRoughly(const Operand& operand, v1::Level level) {
  const int element_bytes = ElementBytes(static_cast<v1::DType>(operand.type));
  int64_t layout = operand.alignment < kTransferBytes ? 1 : 0;
  int64_t outer_stride = INT64_MAX;
  for (int i = 0; i < operand.rank; ++i) {
    Add(Anchor(operand.sizes[i], level));
    if (operand.sizes[i] == 1) continue;
    const int64_t stride = operand.strides[i];
    const bool ragged =
        (stride == 1 ? operand.sizes[i] : stride) * element_bytes % kTransferBytes != 0;
    const bool in_order = stride < std::exchange(outer_stride, stride);
    layout =
        layout << 4 | std::min<int64_t>(stride, 2) << 2 | (ragged ? 2 : 0) | (in_order ? 1 : 0);
  }
  Add(layout);
}

std::string SizesText(const LibraryCall& call, std::optional<v1::Level> level) {
  const Problem& first = call.problems().front();
  std::vector<std::string> inputs;
  for (const Operand& input : first.operands().first(first.inputs)) {
    std::vector<int64_t> sizes(input.sizes.begin(), input.sizes.begin() + input.rank);
    for (int64_t& size : sizes) size = Anchor(size, level.value_or(v1::LEVEL_FULL));
    inputs.push_back(fmt::to_string(fmt::join(sizes, "x")));
  }
  return fmt::to_string(fmt::join(inputs, ","));
}

StatusOr<Problems> ProblemsOf(const LibraryCall& call) {
  Problems problems;
  for (const Problem& part : call.problems()) {
    v1::Problem& problem = problems.emplace_back();
    problem.set_operation(std::string(part.operation));
    for (int slot = 0; slot < part.count; ++slot) {
      HONE_ASSIGN_OR_RETURN(*(slot < part.inputs ? problem.add_inputs() : problem.add_outputs()),
                            TensorOf(part.slots[slot]));
    }
    for (const auto word : absl::StrSplit(part.attributes, ' ', absl::SkipEmpty())) {
      const std::pair<std::string, std::string> pair =
          absl::StrSplit(word, absl::MaxSplits('=', 1));
      (*problem.mutable_attributes())[pair.first] = pair.second;
    }
    HONE_RETURN_IF_ERROR(TakeNumerics(problem));
  }
  return problems;
}

}  // namespace hone::routing
