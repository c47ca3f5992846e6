#include "kernels/families/conv/describe.h"

#include <algorithm>
#include <array>

#include "kernels/common/attributes.h"
#include "kernels/common/roles.h"
#include "kernels/families/conv/settings.h"
#include "kernels/product/arguments.h"
#include "tuning/problem/names.h"
#include "tuning/problem/numerics.h"
#include "tuning/problem/tensor.h"
#include "tuning/problem/text.h"

namespace hone::kernels::conv {
namespace {

// x, w or y, whichever way its dimensions are ordered.
struct Extents {
  int64_t outer = 0;
  Sizes axes;
  int64_t channels = 0;

  static Extents Of(const google::protobuf::RepeatedField<int64_t>& sizes, const Settings& s) {
    if (s.channels_first) return {sizes[0], Sizes(sizes.begin() + 2, sizes.end()), sizes[1]};
    return {sizes[0], Sizes(sizes.begin() + 1, sizes.end() - 1), *sizes.rbegin()};
  }

  StatusOr<v1::Tensor> Dense(v1::DType dtype, const Settings& s) const {
    Sizes shape = axes;
    shape.insert(s.channels_first ? shape.begin() : shape.end(), channels);
    shape.insert(shape.begin(), outer);
    return Canonical(MakeTensor(dtype, shape));
  }
};

constexpr auto kFactors = std::to_array<std::string_view>({"x", "w", "dy", "scale_a", "scale_b"});

Signature SignatureOf(const v1::Problem& problem, Pass pass) {
  if (pass == Pass::kForward) {
    const std::optional<product::Notation> notation = product::NotationOf(problem);
    return {{"x", "w"}, notation ? notation->inputs : std::vector<std::string>{"bias"}};
  }
  return pass == Pass::kDataGradient ? Signature{{"dy", "w"}} : Signature{{"x", "dy"}};
}

// The slots of x, w and y, or of their gradients. The one that is no input is the output.
struct Slots {
  int x, w, y;
  Roles roles;

  static Slots Of(const v1::Problem& problem, Pass pass) {
    const Roles roles = *Roles::Of(problem, SignatureOf(problem, pass));
    const auto slot = [&](const char* role) { return roles[role].value_or(problem.inputs_size()); };
    return {slot("x"), slot("w"), slot("dy"), roles};
  }
};

int64_t Along(const Sizes& values, size_t axis) { return values[values.size() == 1 ? 0 : axis]; }

Status CheckRanks(const Settings& s, size_t rank) {
  for (const auto& [name, values] : {std::pair("stride", &s.stride),
                                     {"pad", &s.pad},
                                     {"dilation", &s.dilation},
                                     {"filter", &s.filter},
                                     {"size", &s.size}}) {
    if (values->size() > 1 && values->size() != rank)
      return BadInput("{}: it has {} values, and there are {} axes", name, values->size(), rank);
  }
  return OkStatus();
}

// The shape of y, if that of x and w make sense.
StatusOr<Extents> OutputOf(const Extents& x, const Extents& w, const Settings& s) {
  if (x.channels % s.groups != 0 || w.outer % s.groups != 0) {
    return BadInput("groups: {} does not divide both the {} input and the {} output channels",
                    s.groups, x.channels, w.outer);
  }
  if (w.channels != x.channels / s.groups) {
    return BadInput("c: the filters have {} channels, and each of the input's {} groups has {}",
                    w.channels, s.groups, x.channels / s.groups);
  }
  Extents y{x.outer, {}, w.outer};
  for (size_t i = 0; i < x.axes.size(); ++i) {
    if (w.axes[i] < 1 || w.axes[i] > INT32_MAX) return BadInput("filter: a side is {}", w.axes[i]);
    const int64_t reach = (w.axes[i] - 1) * Along(s.dilation, i) + 1;
    const int64_t padded = x.axes[i] + 2 * Along(s.pad, i);
    if (reach > padded)
      return BadInput("filter: it spans {} on axis {}, and the padded input has {}", reach, i + 1,
                      padded);
    if (padded > INT32_MAX)
      return BadInput("size: with its padding, axis {} is beyond 2^31", i + 1);
    y.axes.push_back((padded - reach) / Along(s.stride, i) + 1);
  }
  return y;
}

Sizes ForEachAxis(const Sizes& values, size_t rank) {
  return values.size() == 1 ? Sizes(rank, values[0]) : values;
}

// Gives a request with no tensors its inputs.
Status ExpandShorthand(v1::Problem& problem, const Settings& s) {
  if (!s.c || !s.k || s.size.empty() || s.filter.empty())
    return BadInput(
        "c, size, k and filter are needed, as in 'conv n=8 c=64 size=56x56 k=64 filter=3x3'");
  HONE_RETURN_IF_ERROR(CheckRanks(s, s.size.size()));
  const Extents x{s.n.value_or(1), s.size, *s.c};
  const Extents w{*s.k, ForEachAxis(s.filter, s.size.size()), *s.c / s.groups};
  HONE_ASSIGN_OR_RETURN(const Extents y, OutputOf(x, w, s));
  const v1::DType dtype = s.dtype.value_or(v1::DTYPE_F32);
  HONE_ASSIGN_OR_RETURN(*problem.add_inputs(),
                        (s.pass == Pass::kDataGradient ? y : x).Dense(dtype, s));
  HONE_ASSIGN_OR_RETURN(*problem.add_inputs(),
                        (s.pass == Pass::kWeightGradient ? y : w).Dense(dtype, s));
  const v1::Tensor bias = *Canonical(MakeTensor(dtype, {*s.k}));
  if (s.bias.value_or(false)) *problem.add_inputs() = bias;
  if (problem.attributes().contains("epilogue")) {
    HONE_ASSIGN_OR_RETURN(const v1::Tensor output, y.Dense(dtype, s));
    product::AddEpiloguesInputs(problem, output, bias);
  }
  problem.mutable_attributes()->erase("bias");
  return OkStatus();
}

Status SettleInputs(v1::Problem& problem, const Settings& s) {
  HONE_RETURN_IF_ERROR(Roles::Settle(problem, SignatureOf(problem, s.pass)).status());
  HONE_ASSIGN_OR_RETURN(const std::optional<Op> activation, product::ActivationOf(problem));
  if (s.pass != Pass::kForward && activation) return BadInput("activation: a gradient has none");
  const v1::Tensor& first = problem.inputs(0);
  if (!IsFloat(first.dtype()))
    return BadInput("it takes f16, bf16, f32 or f64, not {}", TensorText(first));
  const std::vector<const v1::Tensor*> tensors = TensorsOf(problem);
  const bool has_epilogue = problem.attributes().contains("epilogue");
  for (int slot = 0; slot < problem.inputs_size() + std::min(problem.outputs_size(), 1); ++slot) {
    const bool is_term = slot >= product::kFirstTermSlot && slot < problem.inputs_size();
    if (is_term && has_epilogue) continue;
    const int rank = is_term ? 1 : first.shape_size();
    if (first.shape_size() < 3 || first.shape_size() > 2 + kAxes)
      return BadInput("{} does not have images, channels and 1 to 3 axes", TensorText(first));
    if (tensors[slot]->dtype() != first.dtype() || tensors[slot]->shape_size() != rank) {
      return BadInput("{} is mismatched: it must be {} with {} dimensions",
                      TensorText(*tensors[slot]), NameOf(first.dtype()), rank);
    }
  }
  return CheckRanks(s, first.shape_size() - 2);
}

// Strides leave the size of a gradient open, so it is the one that is given or else the least.
Extents GradientOf(const v1::Problem& problem, const Settings& s) {
  if (!problem.outputs().empty()) return Extents::Of(problem.outputs(0).shape(), s);
  const Extents a = Extents::Of(problem.inputs(0).shape(), s);
  const Extents b = Extents::Of(problem.inputs(1).shape(), s);
  const bool of_data = s.pass == Pass::kDataGradient;
  Sizes axes = ForEachAxis(of_data ? s.size : s.filter, a.axes.size());
  for (size_t i = axes.size(); i < a.axes.size(); ++i) {
    const auto clipped = [](int64_t size) { return std::clamp<int64_t>(size, 1, INT32_MAX) - 1; };
    const int64_t travel =
        clipped((of_data ? a : b).axes[i]) * Along(s.stride, i) - 2 * Along(s.pad, i);
    axes.push_back(
        of_data ? std::max<int64_t>(travel + clipped(b.axes[i]) * Along(s.dilation, i) + 1, 0)
                : (a.axes[i] - travel - 1) / Along(s.dilation, i) + 1);
  }
  if (of_data) return {a.outer, axes, std::min<int64_t>(b.channels, INT32_MAX) * s.groups};
  return {b.channels, axes, a.channels / s.groups};
}

// Derives the output, or checks the one that is given.
Status SettleOutput(v1::Problem& problem, const Settings& s) {
  const v1::DType dtype = problem.inputs(0).dtype();
  if (s.pass == Pass::kWeightGradient && problem.outputs().empty() && s.filter.empty() &&
      std::ranges::max(s.stride) > 1)
    return BadInput("filter: with a stride, the filters' gradient needs their size");
  if (s.pass != Pass::kForward && problem.outputs().empty()) {
    HONE_ASSIGN_OR_RETURN(const v1::Tensor gradient, GradientOf(problem, s).Dense(dtype, s));
    *problem.add_outputs() = gradient;
  }
  const auto [x, w, y, roles] = Slots::Of(problem, s.pass);
  const auto extents = [&](int slot) { return Extents::Of(TensorsOf(problem)[slot]->shape(), s); };
  HONE_ASSIGN_OR_RETURN(const Extents output, OutputOf(extents(x), extents(w), s));
  HONE_ASSIGN_OR_RETURN(const v1::Tensor dense, output.Dense(dtype, s));
  if (problem.outputs().empty()) *problem.add_outputs() = dense;
  if (const v1::Tensor& given = *TensorsOf(problem)[y];
      !std::ranges::equal(given.shape(), dense.shape()))
    return BadInput("{} is mismatched: the convolution gives {}", TensorText(given),
                    TensorText(dense));
  if (const std::optional<int> bias = roles["bias"];
      bias && !problem.attributes().contains("epilogue") &&
      problem.inputs(*bias).shape(0) != output.channels)
    return BadInput("bias: {} is mismatched with {} output channels",
                    TensorText(problem.inputs(*bias)), output.channels);

  const auto count = [](double first, const Sizes& axes) {
    for (const int64_t size : axes) first *= static_cast<double>(std::max<int64_t>(size, 1));
    return first;
  };
  const auto images = static_cast<double>(output.outer);
  const auto channels = static_cast<double>(std::max(extents(x).channels, output.channels));
  if (std::max({count(images, extents(x).axes), count(images, output.axes),
                count(channels, extents(w).axes)}) > INT32_MAX)
    return BadInput("size: the pixels of all images, or channels times taps, are beyond 2^31");
  return OkStatus();
}

// A term or a further output as a matrix of y's pixels by its channels. A vector has channels.
StatusOr<product::Term> MatrixOf(v1::Tensor tensor, int slot, const v1::Tensor& y,
                                 const Settings& s) {
  const bool is_vector = tensor.shape_size() == 1;
  while (is_vector && s.channels_first && tensor.shape_size() < y.shape_size() - 1) {
    tensor.add_shape(1);
    tensor.add_strides(0);
  }
  HONE_ASSIGN_OR_RETURN(const v1::Tensor wide, product::Broadcast(tensor, y));
  const Extents sizes = Extents::Of(wide.shape(), s);
  const Extents strides = Extents::Of(wide.strides(), s);
  Window window{};
  Layout layout{strides.outer, {}, 0};
  for (int i = 0; i < kAxes; ++i) {
    const bool exists = i < std::ssize(sizes.axes);
    window.axes[i].out = exists ? static_cast<int>(sizes.axes[i]) : 1;
    layout.axes[i] = exists ? strides.axes[i] : 0;
  }
  const Buffer buffer{slot, tensor.dtype(), tensor.alignment()};
  if (const auto pixel = PointStride(window, layout, &Axis::out, sizes.outer))
    return product::Term{buffer, {0, *pixel, strides.channels}};
  if (const auto pixel = PointStride(window, layout, &Axis::out, 1))
    return product::Term{
        buffer, {0, *pixel, strides.channels}, strides.outer - window.Count(&Axis::out) * *pixel};
  return BadInput(
      "one stride must walk all pixels of an image, so make {} contiguous in the output's shape",
      TensorText(tensor));
}

// As FusionOf takes them.
StatusOr<std::vector<product::Term>> TermsOf(const v1::Problem& problem, const Settings& s,
                                             const Roles& roles) {
  const std::vector<const v1::Tensor*> tensors = TensorsOf(problem);
  std::vector<product::Term> terms;
  for (int slot = product::kFirstTermSlot; slot < std::ssize(tensors); ++slot) {
    const int output = slot - problem.inputs_size();
    if (output == 0) continue;
    const StatusOr<product::Term> term = MatrixOf(*tensors[slot], slot, problem.outputs(0), s);
    if (!term.ok())
      return Within(
          output < 0 ? std::string(roles.OfSlot(slot)) : fmt::format("output {}", output + 1),
          term.status());
    terms.push_back(*term);
  }
  return terms;
}

// The shorthand where it says all, and otherwise the tensors.
std::string LabelOf(const v1::Problem& problem, const Settings& s) {
  const std::vector<const v1::Tensor*> tensors = TensorsOf(problem);
  if (!AreAllPlain(problem) || problem.attributes().contains("epilogue"))
    return ProblemText(problem);
  const Slots slots = Slots::Of(problem, s.pass);
  const Extents x = Extents::Of(tensors[slots.x]->shape(), s);
  const Extents w = Extents::Of(tensors[slots.w]->shape(), s);
  return fmt::format("conv n={} c={} size={} k={} filter={} dtype={}{}{}{}", x.outer, x.channels,
                     SizesText(x.axes), w.outer, SizesText(w.axes), NameOf(tensors[0]->dtype()),
                     slots.roles["bias"] ? " bias=true" : "", PairsText(problem.attributes()),
                     NumericsText(problem.numerics()));
}

std::string FormOf(const v1::Problem& problem, const Convolution& conv) {
  const Window& v = conv.window;
  const auto alignment = [&](const Buffer& buffer, const Layout& layout, int channels) {
    return std::min(PointAlignment(buffer, layout, int64_t{channels} * v.groups),
                    AlignmentOf(uint64_t{1} * channels * conv.element_bytes()));
  };
  return fmt::format("{} {}d {}x{}x{} {},{},{}{}{}", NameOf(conv.x.dtype), conv.rank,
                     v.axes[0].taps, v.axes[1].taps, v.axes[2].taps,
                     alignment(conv.x, v.x, v.in_channels), alignment(conv.w, v.w, v.in_channels),
                     alignment(conv.y, v.y, v.out_channels),
                     conv.fusion.terms.empty() ? "" : " " + product::FormulaText(OutlineOf(conv)),
                     PairsText(problem.attributes()));
}

}  // namespace

StatusOr<Description> Describe(const v1::Problem& request) {
  Description description{.problem = request, .label = {}};
  v1::Problem& problem = description.problem;
  HONE_ASSIGN_OR_RETURN(const Settings s, SettingsOf(request));
  HONE_RETURN_IF_ERROR(product::SettleEpilogue(problem, kFactors));
  if (s.pass != Pass::kForward && problem.attributes().contains("epilogue"))
    return BadInput("epilogue: a gradient has none");
  if (request.inputs().empty() && request.outputs().empty()) {
    HONE_RETURN_IF_ERROR(ExpandShorthand(problem, s));
  } else if (s.n || s.c || s.k || s.dtype || s.bias ||
             (!s.size.empty() && s.pass != Pass::kDataGradient) ||
             (!s.filter.empty() && s.pass != Pass::kWeightGradient)) {
    return BadInput(
        "sizes and types come from the tensors, so leave out n, c, size, k, filter, dtype and "
        "bias");
  }
  HONE_RETURN_IF_ERROR(SettleInputs(problem, s));
  HONE_RETURN_IF_ERROR(SettleOutput(problem, s));
  const Roles roles = Slots::Of(problem, s.pass).roles;
  HONE_RETURN_IF_ERROR(product::SettleFurtherOutputs(problem, roles));
  HONE_RETURN_IF_ERROR(TermsOf(problem, s, roles).status());
  Respell(s, problem);
  if (problem.numerics().tf32() && problem.inputs(0).dtype() != v1::DTYPE_F32)
    problem.mutable_numerics()->set_tf32(false);

  const Convolution conv = ConvolutionOf(problem);
  const Window& v = conv.window;
  const product::Shape product = OutlineOf(conv).shape;
  description.label = LabelOf(problem, s);
  description.empty = ElementCount(problem.outputs(0)) == 0 || product.k == 0;
  description.form = FormOf(problem, conv);
  description.joining.splits =
      s.pass != Pass::kWeightGradient && product::AreTermsAlikeInAllRows(problem);
  description.sizes = {v.images,     v.axes[0].in,  v.axes[1].in,
                       v.axes[2].in, v.in_channels, v.out_channels};
  description.cost = {
      .dtype = conv.numerics.tf32() ? v1::DTYPE_UNSPECIFIED : conv.x.dtype,
      .operations = 2.0 * v.images * v.groups * v.in_channels * v.out_channels *
                    static_cast<double>(v.Count(&Axis::out) * v.Count(&Axis::taps))};
  for (const v1::Tensor& input : problem.inputs()) description.cost.bytes_read += BytesOf(input);
  for (const v1::Tensor& output : problem.outputs())
    description.cost.bytes_written += BytesOf(output);
  return description;
}

Scaling ScalingOf(const v1::Problem& problem) {
  const Slots slots = Slots::Of(problem, SettingsOf(problem)->pass);
  const std::string images = 'n' + std::string(problem.inputs(0).shape_size() - 1, '.');
  Scaling scaling{.axes = std::vector(TensorsOf(problem).size(), images), .least = {{'n', 2}}};
  scaling.axes[slots.w].clear();
  return scaling;
}

Convolution ConvolutionOf(const v1::Problem& problem) {
  const Settings s = *SettingsOf(problem);
  const std::vector<const v1::Tensor*> tensors = TensorsOf(problem);
  const auto [x_slot, w_slot, y_slot, roles] = Slots::Of(problem, s.pass);
  const int rank = tensors[0]->shape_size() - 2;
  const auto buffer = [&](int slot) {
    return Buffer{slot, tensors[slot]->dtype(), tensors[slot]->alignment()};
  };
  const auto extents = [&](int slot) { return Extents::Of(tensors[slot]->shape(), s); };
  // A stride that no element uses becomes zero, which costs no alignment.
  const auto layout = [&](int slot) {
    const Extents sizes = extents(slot);
    const Extents strides = Extents::Of(tensors[slot]->strides(), s);
    Layout made{sizes.outer > 1 ? strides.outer : 0, {}, sizes.channels > 1 ? strides.channels : 1};
    for (int i = 0; i < rank; ++i)
      made.axes[kAxes - rank + i] = sizes.axes[i] > 1 ? strides.axes[i] : 0;
    return made;
  };
  const Extents x = extents(x_slot);
  const Extents w = extents(w_slot);
  const Extents y = extents(y_slot);
  const auto narrow = [](int64_t value) { return static_cast<int>(value); };
  Window window{
      narrow(x.outer), narrow(s.groups), narrow(w.channels), narrow(w.outer / s.groups), {},
      layout(x_slot),  layout(w_slot),   layout(y_slot)};
  for (int i = 0; i < rank; ++i) {
    window.axes[kAxes - rank + i] = {narrow(x.axes[i]),       narrow(y.axes[i]),
                                     narrow(w.axes[i]),       narrow(Along(s.stride, i)),
                                     narrow(Along(s.pad, i)), narrow(Along(s.dilation, i))};
  }
  product::Fusion fusion = product::FusionOf(problem, roles, *TermsOf(problem, s, roles));
  if (fusion.jumps()) fusion.run = std::max<int64_t>(window.Count(&Axis::out), 1);
  return {window,
          rank,
          s.pass,
          buffer(x_slot),
          buffer(w_slot),
          buffer(y_slot),
          std::move(fusion),
          problem.numerics(),
          static_cast<int>(tensors.size()),
          s.channels_first};
}

}  // namespace hone::kernels::conv
