#include "tuning/expression/element.h"

#include <absl/strings/numbers.h>

#include <Eigen/Core>
#include <cmath>
#include <cstring>

#include "tuning/problem/names.h"
#include "tuning/problem/tensor.h"

namespace hone {
namespace {

template <typename Element>
Status Put(Element element, char* to) {
  std::memcpy(to, &element, sizeof element);
  return OkStatus();
}

bool Fits(int64_t whole, v1::DType dtype) {
  const int bits = dtype == v1::DTYPE_BOOL ? 1 : 8 * ElementBytes(dtype);
  if (dtype >= v1::DTYPE_U8) return whole >= 0 && whole >> std::min(bits, 63) == 0;
  return whole >> (bits - 1) == (whole < 0 ? -1 : 0);
}

}  // namespace

Status WriteElement(const expression::Value& value, v1::DType dtype, char* to) {
  if (!value.is_number()) return BadInput("{:.40} is not a number", value.Spelling());
  switch (dtype) {
    case v1::DTYPE_F16: return Put(Eigen::half(static_cast<float>(value.number())).x, to);
    case v1::DTYPE_BF16: return Put(Eigen::bfloat16(static_cast<float>(value.number())).value, to);
    case v1::DTYPE_F32: return Put(static_cast<float>(value.number()), to);
    case v1::DTYPE_F64: return Put(value.number(), to);
    default: break;
  }
  const StatusOr<int64_t> whole =
      (value.real() == nullptr ? value : expression::Value(std::trunc(*value.real()))).ToWhole();
  if (!whole.ok() || !Fits(*whole, dtype))
    return BadInput("{} does not fit {}", value.Spelling(), NameOf(dtype));
  std::memcpy(to, &*whole, ElementBytes(dtype));  // Little-endian.
  return OkStatus();
}

StatusOr<std::string> ScalarBytes(const expression::Value& value, v1::DType dtype) {
  if (!IsFloat(dtype)) HONE_RETURN_IF_ERROR(value.ToWhole().status());
  std::string bytes(ElementBytes(dtype), '\0');
  HONE_RETURN_IF_ERROR(WriteElement(value, dtype, bytes.data()));
  return bytes;
}

StatusOr<std::string> ScalarBytes(std::string_view text, v1::DType dtype) {
  const std::string spelled(text);
  if (text == "true" || text == "false")
    return ScalarBytes(expression::Value(text == "true"), dtype);
  if (int64_t whole = 0; absl::SimpleAtoi(spelled, &whole))
    return ScalarBytes(expression::Value(whole), dtype);
  if (uint64_t large = 0; dtype == v1::DTYPE_U64 && absl::SimpleAtoi(spelled, &large))
    return std::string(reinterpret_cast<const char*>(&large), sizeof large);
  if (double real = 0; absl::SimpleAtod(spelled, &real))
    return ScalarBytes(expression::Value(real), dtype);
  return BadInput("'{:.40}' is not a number", text);
}

}  // namespace hone
