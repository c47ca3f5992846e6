#include "kernels/product/arguments.h"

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
  if (product.has_alpha) add("alpha", product.c.dtype == v1::DTYPE_I32 ? 3 : 0.5);
  if (product.addend) add("beta", -2);
  return plan;
}

void SetTypes(const Product& product, v1::KernelStep& kernel) {
  auto& constants = *kernel.mutable_module()->mutable_constants();
  constants["ELEMENT_A"] = product.tf32 ? "Tf32" : ElementName(product.a.dtype);
  constants["ELEMENT_B"] = product.tf32 ? "Tf32" : ElementName(product.b.dtype);
  constants["OUTPUT"] = ElementName(product.c.dtype);
  constants["FUSION"] = FusionText(product);
}

std::string FusionText(const Product& product) {
  const Fusion f = FusionOf(product);
  return fmt::format("{},Spread({}),Spread({}),Spread({}),Spread({}),Activation({})", f.alpha,
                     static_cast<int>(f.scale_a), static_cast<int>(f.scale_b),
                     static_cast<int>(f.addend), static_cast<int>(f.bias),
                     static_cast<int>(f.activation));
}

v1::Argument MatrixArgument(const Buffer& buffer, const Strides& strides) {
  v1::Argument argument = RecordArgument(Matrix{nullptr, strides});
  BindAddress(argument, 0, buffer.slot, buffer.offset);
  return argument;
}

v1::Argument DestinationArgument(const Product& product) {
  const auto matrix = [](const std::optional<Term>& term) {
    return term ? Matrix{nullptr, term->strides} : Matrix{};
  };
  v1::Argument argument = RecordArgument(Destination{.output = {nullptr, product.shape.c},
                                                     .rows = product.shape.m,
                                                     .columns = product.shape.n,
                                                     .scale_a = matrix(product.scale_a),
                                                     .scale_b = matrix(product.scale_b),
                                                     .addend = matrix(product.addend),
                                                     .bias = matrix(product.bias),
                                                     .alpha = 1,
                                                     .beta = 0});
  const auto bind = [&](size_t position, const std::optional<Term>& term) {
    if (term) BindAddress(argument, position, term->buffer.slot);
  };
  BindAddress(argument, offsetof(Destination, output), product.c.slot, product.c.offset);
  bind(offsetof(Destination, scale_a), product.scale_a);
  bind(offsetof(Destination, scale_b), product.scale_b);
  bind(offsetof(Destination, addend), product.addend);
  bind(offsetof(Destination, bias), product.bias);
  if (product.has_alpha) BindScalar(argument, offsetof(Destination, alpha), product.alpha_slot());
  if (product.addend) BindScalar(argument, offsetof(Destination, beta), product.beta_slot());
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
