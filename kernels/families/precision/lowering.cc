#include "kernels/families/precision/lowering.h"

#include <algorithm>

#include "base/numbers.h"
#include "tuning/problem/tensor.h"

namespace hone::kernels::precision {
namespace {

constexpr int64_t kLongestIntegerSum = 1 << 17;  // Of 127 squared, within an i32.

v1::NestedStep::Place PlaceAt(int slot, int64_t offset) {
  v1::NestedStep::Place place;
  place.set_slot(slot);
  place.set_offset(offset);
  return place;
}

class Lowerer {
 public:
  Lowerer(const v1::Problem& wide, v1::Precision precision)
      : wide_(wide), workspace_(wide.inputs_size() + 1), lowering_{precision, wide} {
    lowering_.problem.clear_inputs();
    lowering_.problem.mutable_numerics()->clear_precision();
    lowering_.problem.mutable_numerics()->clear_tf32();
  }

  std::optional<Lowering> Finish() && {
    const bool all = lowering_.precision == v1::PRECISION_FP16;
    const bool quantises = lowering_.precision == v1::PRECISION_INT8;
    if (quantises && !QuantiseFactors()) return std::nullopt;
    for (int slot = quantises ? 2 : 0; slot < wide_.inputs_size(); ++slot)
      *lowering_.problem.add_inputs() = Take(wide_.inputs(slot), slot, all || slot < 2);
    *lowering_.problem.mutable_outputs(0) = Take(wide_.outputs(0), wide_.inputs_size(), all);
    lowering_.places.push_back(PlaceAt(workspace_, used_));
    return std::move(lowering_);
  }

 private:
  int64_t Reserve(int64_t bytes) {
    return std::exchange(used_, used_ + RoundUp(bytes, kMaxAlignment));
  }

  // In f16 a tensor keeps its strides, so its whole span is converted.
  v1::Tensor Take(v1::Tensor tensor, int slot, bool narrow) {
    if (!narrow) {
      lowering_.places.push_back(PlaceAt(slot, 0));
      return tensor;
    }
    tensor.set_dtype(v1::DTYPE_F16);
    tensor.set_alignment(kMaxAlignment);
    const int64_t offset = Reserve(SpanBytes(tensor));
    const bool is_input = slot < wide_.inputs_size();
    lowering_.places.push_back(PlaceAt(workspace_, offset));
    (is_input ? lowering_.before : lowering_.after)
        .push_back({slot,
                    offset,
                    0,
                    {.kind = is_input ? Conversion::kNarrow : Conversion::kWiden,
                     .count = SpanBytes(tensor) / 2}});
    return tensor;
  }

  // Both get their lines along k, which is how the tensor cores take 8 bits.
  bool QuantiseFactors() {
    const v1::Tensor& a = wide_.inputs(0);
    const v1::Tensor& b = wide_.inputs(1);
    const int last = a.shape_size() - 1;
    if (b.shape_size() != 2 || last < 1 || (last > 1 && !IsRowMajor(a)) ||
        b.shape(0) > kLongestIntegerSum)
      return false;
    const int64_t k = b.shape(0);
    const int64_t pitch = RoundUp(k, 16);
    const auto quantise = [&](int slot, int64_t lines, int64_t across, int64_t along) {
      lowering_.before.push_back({slot,
                                  Reserve(lines * pitch),
                                  Reserve(lines * 4),
                                  {Conversion::kQuantise, k, lines, across, along, pitch}});
    };
    quantise(0, ElementCount(a) / k, a.strides(last - 1), a.strides(last));
    quantise(1, b.shape(1), b.strides(1), b.strides(0));

    std::vector<int64_t> shape(a.shape().begin(), a.shape().end());
    shape.back() = pitch;
    v1::Tensor padded = *Canonical(MakeTensor(v1::DTYPE_I8, shape));
    padded.set_shape(last, k);
    shape.back() = 1;
    for (const v1::Tensor& tensor :
         {padded, MakeTensor(v1::DTYPE_I8, {k, b.shape(1)}, {1, pitch}),
          MakeTensor(v1::DTYPE_F32, shape), MakeTensor(v1::DTYPE_F32, {1, b.shape(1)})})
      *lowering_.problem.add_inputs() = *Canonical(tensor);
    for (const auto offset : {&Passage::offset, &Passage::scales_offset}) {
      for (const Passage& factor : lowering_.before)
        lowering_.places.push_back(PlaceAt(workspace_, factor.*offset));
    }
    return true;
  }

  const v1::Problem& wide_;
  const int workspace_;
  Lowering lowering_;
  int64_t used_ = 0;
};

}  // namespace

bool IsReducible(const v1::Problem& problem) {
  const auto has_floats = [](const v1::Tensor* tensor) {
    return tensor->dtype() == v1::DTYPE_F32 && ElementCount(*tensor) > 0;
  };
  // An epilogue may stretch an error as it likes.
  return std::ranges::all_of(TensorsOf(problem), has_floats) && IsDense(problem.outputs(0)) &&
         !problem.attributes().contains("epilogue");
}

std::optional<Lowering> Lower(const Family& family, const v1::Problem& problem) {
  for (const auto precision : {v1::PRECISION_INT8, v1::PRECISION_MIXED, v1::PRECISION_FP16}) {
    if (precision > problem.numerics().precision()) continue;
    std::optional<Lowering> lowering = Lowerer(problem, precision).Finish();
    if (!lowering) continue;
    StatusOr<Description> described = family.Describe(lowering->problem);
    if (!described.ok()) continue;
    lowering->problem = std::move(described->problem);
    return lowering;
  }
  return std::nullopt;
}

}  // namespace hone::kernels::precision
