#include "kernels/product/arguments.h"

#include <algorithm>
#include <array>

#include "tuning/family/plan.h"
#include "tuning/problem/tensor.h"

namespace hone::kernels::product {

v1::Plan EmptyPlan(const Product& product) {
  v1::Plan plan;
  plan.mutable_loops()->Assign(product.loops.begin(), product.loops.end());
  const auto add = [&](const char* name, double value) {
    v1::Scalar& scalar = *plan.add_scalars();
    scalar.set_name(name);
    scalar.set_dtype(v1::DTYPE_F64);
    scalar.set_value(&value, sizeof value);
  };
  if (product.fusion.program.Has(Op::kAlpha))
    add("alpha", product.c.dtype == v1::DTYPE_I32 ? 3 : 0.5);
  if (product.fusion.program.Has(Op::kBeta)) add("beta", -2);
  return plan;
}

void SetTypes(const Product& product, v1::KernelStep& kernel) {
  auto& constants = *kernel.mutable_module()->mutable_constants();
  constants["ELEMENT_A"] = product.tf32 ? "Tf32" : ElementName(product.a.dtype);
  constants["ELEMENT_B"] = product.tf32 ? "Tf32" : ElementName(product.b.dtype);
  constants["OUTPUT"] = ElementName(product.c.dtype);
  constants["FORMULA"] = FormulaText(product);
}

std::string FormulaText(const Product& product) {
  const Formula f = FormulaOf(product);
  std::string text = fmt::format("{},{},{},{{", f.size, f.output_count, f.term_count);
  const auto end = std::back_inserter(text);
  const auto fields = [](const Spread& s) {
    return fmt::format("{{{:d},{:d},{:d},{:d}}}", s.down, s.across, s.jumps, s.in_pairs);
  };
  for (const Formula::Output& output : std::span(f.outputs, f.output_count))
    fmt::format_to(end, "{{{},{},{}}},", output.dtype, output.step, fields(output.spread));
  text += "},{";
  for (const Formula::Term& term : std::span(f.terms, f.term_count))
    fmt::format_to(end, "{{{},{}}},", term.dtype, fields(term.spread));
  text += "},{";
  for (const Step& s : product.fusion.program.steps)
    fmt::format_to(end, "{{Op({}),{},{},{},{}u}},", static_cast<int>(s.op), s.a, s.b, s.c,
                   s.detail);
  return text + "}";
}

v1::Argument MatrixArgument(const Buffer& buffer, const Strides& strides) {
  v1::Argument argument = RecordArgument(Matrix{nullptr, strides});
  BindAddress(argument, 0, buffer.slot, buffer.offset);
  return argument;
}

v1::Argument DestinationArgument(const Product& product) {
  const Program& program = product.fusion.program;
  std::vector<Term> more = product.fusion.terms;
  std::ranges::copy(product.fusion.further, std::back_inserter(more));
  Destination to{};
  to.output.strides = product.shape.c;
  to.rows = product.shape.m;
  to.columns = product.shape.n;
  to.run = Divisor::Of(product.fusion.run);
  for (size_t i = 0; i < more.size(); ++i) to.more[i] = {{nullptr, more[i].strides}, more[i].jump};

  v1::Argument argument = RecordArgument(to);
  BindAddress(argument, offsetof(Destination, output), product.c.slot, product.c.offset);
  for (size_t i = 0; i < more.size(); ++i)
    BindAddress(argument, offsetof(Destination, more) + i * sizeof(JumpingMatrix),
                more[i].buffer.slot);
  if (program.Has(Op::kAlpha))
    BindScalar(argument, offsetof(Destination, alpha), product.alpha_slot());
  if (program.Has(Op::kBeta))
    BindScalar(argument, offsetof(Destination, beta), product.beta_slot());
  return argument;
}

v1::Argument FusedArgument(const Product& product) {
  const size_t matrices = product.fusion.terms.size() + product.fusion.further.size();
  v1::Argument argument = DestinationArgument(product);
  argument.mutable_record()->mutable_bytes()->resize(
      offsetof(Destination, more) + std::max<size_t>(matrices, 1) * sizeof(JumpingMatrix));
  return argument;
}

v1::Argument MapArgument(const Lines& lines, int64_t batch, int box_bytes, int box_lines) {
  const int size = ElementBytes(lines.buffer.dtype);
  const bool batched = lines.batch_stride != 0;
  v1::Argument argument;
  v1::TensorMap& map = *argument.mutable_tensor_map();
  map.set_slot(lines.buffer.slot);
  map.set_offset_bytes(lines.buffer.offset);
  map.set_dtype(lines.buffer.dtype);
  for (const int64_t extent : {lines.length, lines.count, batched ? batch : 1})
    map.add_sizes(extent);
  for (const int64_t stride : {lines.pitch, batched ? lines.batch_stride : lines.pitch})
    map.add_strides_bytes(stride * size);
  for (const int extent : {box_bytes / size, box_lines, 1}) map.add_box(extent);
  map.set_swizzle_bytes(box_bytes);
  return argument;
}

v1::Argument NoMapArgument() { return ScalarArgument(std::array<char, 128>{}); }

}  // namespace hone::kernels::product
