// For a family's Describe. Each error begins with the name of the attribute at fault.
#pragma once

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "base/status.h"
#include "hone/v1/problem.pb.h"

namespace hone::kernels {

// Every operation also knows `roles`.
Status CheckAttributeNames(const v1::Problem& problem, std::span<const std::string_view> known);

// A whole number that must be there.
StatusOr<int64_t> CountOf(const v1::Problem& problem, const std::string& name);

// A finite number that is not negative.
StatusOr<double> NumberOf(const v1::Problem& problem, const std::string& name, double usual);

// The value's place among the words. The first is the default.
StatusOr<int> WordOf(const v1::Problem& problem, const std::string& name,
                     std::span<const std::string_view> words);

StatusOr<bool> FlagOf(const v1::Problem& problem, const std::string& name);

// The attribute `dtype`, by default f32.
StatusOr<v1::DType> DTypeOf(const v1::Problem& problem);

// Checks a number, and gives it the one spelling that equal values share: none, if it is the usual.
Status RespellNumber(v1::Problem& problem, const std::string& name, std::optional<double> usual);

// Checks a flag, and leaves it out if it is false.
Status RespellFlag(v1::Problem& problem, const std::string& name);

// Whether it has the type and the shape of `wanted`.
Status CheckLike(const v1::Tensor& given, const v1::Tensor& wanted);

// Gives the problem these outputs, or checks those that it has against them.
Status SettleOutputs(v1::Problem& problem, const std::vector<v1::Tensor>& wanted);

// The type in which a norm of `dtype` gives its mean and its inverse deviation.
inline v1::DType StatisticsType(v1::DType dtype) {
  return dtype == v1::DTYPE_F64 ? v1::DTYPE_F64 : v1::DTYPE_F32;
}

// Whether it is row-major and fully aligned, as a shorthand's tensors are.
bool IsPlain(const v1::Tensor& tensor);
bool AreAllPlain(const v1::Problem& problem);

// The bytes of a row-major tensor, as a check's sample.
template <typename Element>
std::string SampleBytes(const std::vector<Element>& elements) {
  return {reinterpret_cast<const char*>(elements.data()), elements.size() * sizeof(Element)};
}

// The least that moving a tensor moves.
double BytesOf(const v1::Tensor& tensor);

// Refuses by name a type that kernels and their checks cannot read. An i64 is for indices.
Status CheckElementTypes(const v1::Problem& problem);

}  // namespace hone::kernels
