#include "kernels/common/attributes.h"

#include <absl/strings/numbers.h>
#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cmath>

#include "base/numbers.h"
#include "kernels/device/element.h"
#include "tuning/problem/names.h"
#include "tuning/problem/tensor.h"

namespace hone::kernels {
namespace {

const std::string* AttributeOf(const v1::Problem& problem, const std::string& name) {
  const auto found = problem.attributes().find(name);
  return found == problem.attributes().end() ? nullptr : &found->second;
}

template <typename T>
StatusOr<T> Named(const std::string& name, const StatusOr<T>& value) {
  return value.ok() ? value : Within(name, value.status());
}

}  // namespace

Status CheckAttributeNames(const v1::Problem& problem, std::span<const std::string_view> known) {
  for (const auto& [name, value] : problem.attributes()) {
    if (name != "roles" && std::ranges::count(known, name) == 0)
      return BadInput("{}: unknown attribute; here it takes '{}'", name, fmt::join(known, "', '"));
  }
  return OkStatus();
}

StatusOr<int64_t> CountOf(const v1::Problem& problem, const std::string& name) {
  const std::string* const text = AttributeOf(problem, name);
  return text == nullptr ? BadInput("{} is needed", name) : Named(name, ParseCount(*text));
}

StatusOr<double> NumberOf(const v1::Problem& problem, const std::string& name, double usual) {
  const std::string* const text = AttributeOf(problem, name);
  double value = usual;
  if (text != nullptr && (!absl::SimpleAtod(*text, &value) || !std::isfinite(value) || value < 0))
    return BadInput("{}: '{}' is not a finite number from 0 up", name, *text);
  return std::abs(value);
}

StatusOr<int> WordOf(const v1::Problem& problem, const std::string& name,
                     std::span<const std::string_view> words) {
  const std::string* const text = AttributeOf(problem, name);
  if (text == nullptr) return 0;
  const auto found = std::ranges::find(words, *text);
  if (found == words.end())
    return BadInput("{}: '{}' is not one of {}", name, *text, fmt::join(words, ", "));
  return static_cast<int>(found - words.begin());
}

StatusOr<bool> FlagOf(const v1::Problem& problem, const std::string& name) {
  HONE_ASSIGN_OR_RETURN(const int place,
                        WordOf(problem, name, std::to_array<std::string_view>({"false", "true"})));
  return place == 1;
}

StatusOr<v1::DType> DTypeOf(const v1::Problem& problem) {
  const std::string* const text = AttributeOf(problem, "dtype");
  return text == nullptr ? v1::DTYPE_F32 : Named("dtype", ParseDType(*text));
}

Status RespellNumber(v1::Problem& problem, const std::string& name, std::optional<double> usual) {
  if (problem.attributes().contains(name)) {
    HONE_ASSIGN_OR_RETURN(const double value, NumberOf(problem, name, 0));
    (*problem.mutable_attributes())[name] = fmt::format("{}", value);
    if (value == usual) problem.mutable_attributes()->erase(name);
  }
  return OkStatus();
}

Status RespellFlag(v1::Problem& problem, const std::string& name) {
  HONE_ASSIGN_OR_RETURN(const bool flag, FlagOf(problem, name));
  if (!flag) problem.mutable_attributes()->erase(name);
  return OkStatus();
}

Status CheckLike(const v1::Tensor& given, const v1::Tensor& wanted) {
  if (given.dtype() == wanted.dtype() && std::ranges::equal(given.shape(), wanted.shape()))
    return OkStatus();
  HONE_ASSIGN_OR_RETURN(const v1::Tensor canonical, Canonical(wanted));
  return BadInput("{} is mismatched: it must be {}", TensorText(given), TensorText(canonical));
}

Status SettleOutputs(v1::Problem& problem, const std::vector<v1::Tensor>& wanted) {
  if (problem.outputs().empty()) {
    for (const v1::Tensor& tensor : wanted) {
      HONE_ASSIGN_OR_RETURN(*problem.add_outputs(), Canonical(tensor));
    }
  }
  if (problem.outputs_size() != std::ssize(wanted))
    return BadInput("it gives {} outputs, not {}", wanted.size(), problem.outputs_size());
  for (int i = 0; i < problem.outputs_size(); ++i)
    HONE_RETURN_IF_ERROR(
        Within(fmt::format("output {}", i + 1), CheckLike(problem.outputs(i), wanted[i])));
  return OkStatus();
}

bool IsPlain(const v1::Tensor& tensor) {
  return IsRowMajor(tensor) && tensor.alignment() == kMaxAlignment;
}

bool AreAllPlain(const v1::Problem& problem) {
  return std::ranges::all_of(problem.inputs(), IsPlain) &&
         std::ranges::all_of(problem.outputs(), IsPlain);
}

double BytesOf(const v1::Tensor& tensor) {
  return static_cast<double>(
      std::min(SpanBytes(tensor), ElementCount(tensor) * ElementBytes(tensor.dtype())));
}

Status CheckElementTypes(const v1::Problem& problem) {
  for (const v1::Tensor* tensor : TensorsOf(problem)) {
    if (tensor->dtype() != v1::DTYPE_I64 && !IsElement(tensor->dtype()))
      return BadInput("Hone's kernels have no type {}; convert {}", NameOf(tensor->dtype()),
                      TensorText(*tensor));
  }
  return OkStatus();
}

}  // namespace hone::kernels
