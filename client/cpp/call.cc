#include "client/cpp/call.h"

#include <map>

#include "tuning/problem/numerics.h"

namespace hone {

Call::Call(const v1::Problem& problem) : Call(problem.operation()) {
  for (const v1::Tensor& t : problem.inputs())
    Input(t.dtype(), t.shape(), t.strides(), t.alignment());
  for (const v1::Tensor& t : problem.outputs())
    Output(t.dtype(), t.shape(), t.strides(), t.alignment());
  if (!problem.attributes().empty()) {
    for (const auto& [name, value] :
         std::map(problem.attributes().begin(), problem.attributes().end()))
      Attribute(name, value);
  }
  for (const auto& [name, value] : NumericsPairs(problem.numerics())) Attribute(name, value);
}

StatusOr<v1::Problem> Call::ToProblem() const {
  if (overflowed_)
    return BadInput("a call's sizes and attributes take more than {} bytes", sizeof words_);
  v1::Problem problem;
  std::string name;
  for (const int64_t* at = words_.data(); at != words_.data() + size_;) {
    const auto header = std::bit_cast<Header>(*at++);
    if (header.part == Part::kInput || header.part == Part::kOutput) {
      v1::Tensor& tensor =
          header.part == Part::kInput ? *problem.add_inputs() : *problem.add_outputs();
      tensor.set_dtype(static_cast<v1::DType>(header.dtype));
      tensor.set_alignment(header.number);
      for (unsigned i = 0; i < header.rank; ++i) tensor.add_shape(*at++);
      for (unsigned i = 0; i < header.strides; ++i) tensor.add_strides(*at++);
      continue;
    }
    const std::string text(reinterpret_cast<const char*>(at), header.number);
    at += (header.number + 7) / 8;
    if (header.part == Part::kOperation) problem.set_operation(text);
    if (header.part == Part::kName) name = text;
    if (header.part == Part::kValue) (*problem.mutable_attributes())[name] = text;
  }
  HONE_RETURN_IF_ERROR(TakeNumerics(problem));
  return problem;
}

}  // namespace hone
