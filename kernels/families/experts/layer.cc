#include "kernels/families/experts/layer.h"

#include "base/numbers.h"
#include "kernels/families/experts/quantising.h"
#include "kernels/product/coding.h"
#include "tuning/problem/tensor.h"

namespace hone::kernels::experts {
namespace {

using product::Buffer;

constexpr int64_t kPitchElements = 64;  // A stage's lines are then whole lines of L2.

void SkipLines(product::Term& term, int64_t lines) {
  const int64_t bytes = lines * term.strides.row * ElementBytes(term.buffer.dtype);
  term.buffer.offset += bytes;
  term.buffer.alignment = AlignmentOf(term.buffer.alignment | bytes);
}

Weights FromLine(Weights weights, int64_t first) {
  SkipLines(weights.values, first);
  if (std::optional<product::Coding>& coding = weights.coding) {
    SkipLines(coding->scales, first / coding->lines);
    if (coding->zeros) SkipLines(*coding->zeros, first);
  }
  return weights;
}

product::Job JobOf(const Layer& layer, const Buffer& ends, const Rows& from, int64_t k,
                   const Weights& weights, const Rows& to, int64_t n) {
  product::Product product{.shape = {layer.experts,
                                     layer.pairs(),
                                     n,
                                     k,
                                     {0, from.pitch, 1},
                                     weights.values.strides.Transposed(),
                                     {0, to.pitch, 1}},
                           .a = from.buffer,
                           .b = weights.values.buffer,
                           .c = to.buffer,
                           .fusion = {},
                           .workspace_slot = layer.workspace_slot(),
                           .a_bytes = {},
                           .loops = {},
                           .b_coding = weights.coding,
                           .groups = product::Grouping{ends}};
  if (from.scales)
    product.a_coding = {{*from.scales, {0, k / kBlockSide, 1}}, std::nullopt, 1, kBlockSide};
  return {"experts", product};
}

}  // namespace

bool Layer::is_fp8() const { return IsFp8(down.values.buffer.dtype); }

Workspace::Workspace(v1::Plan& plan, const Layer& layer, v1::DType dtype, bool quantises) {
  const auto reserve = [&](v1::DType type, int64_t count) {
    return Buffer{layer.workspace_slot(), type, kMaxAlignment,
                  ReserveWorkspace(plan, count * ElementBytes(type))};
  };
  const auto rows = [&](v1::DType type, int64_t width) {
    const int64_t pitch = RoundUp(width, kPitchElements);
    Rows made{reserve(type, layer.pairs() * pitch), pitch};
    if (IsFp8(type)) made.scales = reserve(v1::DTYPE_F32, layer.pairs() * width / kBlockSide);
    return made;
  };
  ends = reserve(v1::DTYPE_I32, layer.experts);
  places = reserve(v1::DTYPE_I32, layer.pairs());
  outer_in = outer = rows(dtype, layer.hidden);
  inner_in = inner = rows(dtype, layer.inner);
  if (!quantises || !layer.is_fp8()) return;
  outer_in = rows(v1::DTYPE_F8E4M3, layer.hidden);
  inner_in = rows(v1::DTYPE_F8E4M3, layer.inner);
}

v1::Argument RoutingArgument(const Layer& layer, const Workspace& workspace) {
  const auto matrix = [&](int slot) {
    return Matrix{nullptr, product::LinesTerm(layer.problem, slot, true).strides};
  };
  const int output = layer.problem.inputs_size();
  v1::Argument argument = RecordArgument(
      Routing{matrix(0), matrix(1), matrix(2), matrix(output), nullptr, nullptr, nullptr,
              workspace.outer.pitch, static_cast<int>(layer.tokens), static_cast<int>(layer.hidden),
              static_cast<int>(layer.experts), Divisor::Of(layer.top)});
  BindAddress(argument, offsetof(Routing, x), 0);
  BindAddress(argument, offsetof(Routing, indices), 1);
  BindAddress(argument, offsetof(Routing, shares), 2);
  BindAddress(argument, offsetof(Routing, output), output);
  BindAddress(argument, offsetof(Routing, ends), workspace.ends.slot, workspace.ends.offset);
  BindAddress(argument, offsetof(Routing, places), workspace.ends.slot, workspace.places.offset);
  BindAddress(argument, offsetof(Routing, rows), workspace.ends.slot,
              workspace.outer.buffer.offset);
  return argument;
}

product::Siblings UpOf(const Layer& layer, const Workspace& workspace) {
  const auto half = [&](int64_t first) {
    return JobOf(layer, workspace.ends, workspace.outer_in, layer.hidden,
                 FromLine(layer.gate_up, first), workspace.inner, layer.inner);
  };
  product::Job gate = half(0);
  product::Fusion& curving = gate.product.fusion;
  curving.affine = product::Affine{.activation = layer.activation};
  curving.program = curving.affine->ToProgram();

  product::Job partner = half(layer.inner);
  product::Fusion& gating = partner.product.fusion;
  gating.affine = std::nullopt;
  gating.terms = {{partner.product.c, partner.product.shape.c}};
  gating.program.results = {gating.program.Add(Op::kMultiply, 0, gating.program.AddTerm(0))};
  return {{gate, partner}, layer.activation};
}

product::Job DownOf(const Layer& layer, const Workspace& workspace) {
  return JobOf(layer, workspace.ends, workspace.inner_in, layer.inner, layer.down, workspace.outer,
               layer.hidden);
}

v1::Argument QuantisingArgument(const Layer& layer, const Rows& from, const Rows& to) {
  v1::Argument argument = RecordArgument(
      Quantising{nullptr, nullptr, nullptr, layer.pairs() * from.pitch / kBlockSide});
  const int slot = layer.workspace_slot();
  BindAddress(argument, offsetof(Quantising, from), slot, from.buffer.offset);
  BindAddress(argument, offsetof(Quantising, values), slot, to.buffer.offset);
  BindAddress(argument, offsetof(Quantising, scales), slot, to.scales.value_or(Buffer()).offset);
  return argument;
}

}  // namespace hone::kernels::experts
