#include "kernels/measure/samples.h"

#include <fmt/format.h>
#include <oneapi/tbb/parallel_for.h>

#include <cmath>
#include <cstring>
#include <mutex>
#include <numbers>

#include "base/hash.h"
#include "kernels/measure/sweep.h"
#include "tuning/expression/element.h"
#include "tuning/family/blueprint.h"
#include "tuning/problem/tensor.h"

namespace hone::kernels {
namespace {

using Value = Expression::Value;
using Indices = tbb::blocked_range<int64_t>;

std::string FillOf(const v1::Data& data, v1::DType dtype) {
  if (!data.fill().empty()) return data.fill();
  if (IsFloat(dtype)) return "2 * uniform - 1";
  return dtype == v1::DTYPE_BOOL ? "uniform < 0.5" : "100 * uniform";
}

// `scope` ends with room for kFillNames.
Status FillPart(const Expression& fill, std::vector<Value> scope, uint64_t seed,
                const Indices& part, v1::DType dtype, char* elements) {
  const std::span<Value> own = std::span(scope).last(kFillNames.size());
  const bool wants_normal = fill.uses().contains(static_cast<int>(scope.size()) - 1);
  const int bytes = ElementBytes(dtype);
  for (int64_t i = part.begin(); i < part.end(); ++i) {
    char* const element = elements + i * bytes;
    if (fill.uses().empty() && i > part.begin()) {
      std::memcpy(element, element - bytes, bytes);
      continue;
    }
    const auto uniform = [&](uint64_t stream) {
      return static_cast<double>(RandomBits(seed + stream, i) >> 11) * 0x1p-53;
    };
    own[0] = Value(i);
    own[1] = Value(uniform(0));
    if (wants_normal)  // Box and Muller's transform.
      own[2] = Value(std::sqrt(-2 * std::log(1 - uniform(1))) *
                     std::cos(2 * std::numbers::pi * uniform(2)));
    expression::Meter meter;
    const Value value = fill.Evaluate(scope, meter);
    const Status status = meter.ok() ? WriteElement(value, dtype, element) : meter.status();
    if (!status.ok()) return fill.Quoting(Within(fmt::format("at i={}", i), status));
  }
  return OkStatus();
}

StatusOr<std::string> Generate(const worker::Check& check, const std::string& text, uint64_t seed,
                               const v1::Tensor& tensor) {
  Names names;
  std::vector<Value> scope;
  for (const auto& [name, size] : check.sizes()) {
    names.push_back(name);
    scope.emplace_back(size);
  }
  names.insert(names.end(), kFillNames.begin(), kFillNames.end());
  scope.resize(names.size());
  HONE_ASSIGN_OR_RETURN(const Expression fill, Expression::Parse(text, names));
  std::string bytes(SpanBytes(tensor), '\0');
  std::mutex mutex;
  Status status;  // Guarded by mutex.
  tbb::parallel_for(Indices(0, ElementCount(tensor), 1 << 14), [&](const Indices& part) {
    const Status filled = FillPart(fill, scope, seed, part, tensor.dtype(), bytes.data());
    const std::lock_guard lock(mutex);
    status.Update(filled);
  });
  HONE_RETURN_IF_ERROR(status);
  return bytes;
}

}  // namespace

StatusOr<std::string> BytesOfData(const worker::Check& check, const v1::Operand& operand,
                                  const v1::Data& data, const v1::Tensor& tensor) {
  if (data.fill().empty() && (!data.shape().empty() || !data.values().empty())) {
    const bool flat = data.shape_size() <= 1 || operand.shape_size() == 1;
    if (std::ssize(data.values()) == SpanBytes(tensor) &&
        (flat || std::ranges::equal(data.shape(), tensor.shape())))
      return data.values();
    return BadInput("the data for {} has the shape [{}], and this problem needs {}", operand.name(),
                    fmt::join(data.shape(), ","), TensorText(tensor));
  }
  StatusOr<std::string> bytes =
      Generate(check, FillOf(data, tensor.dtype()), Hash64(operand.name()), tensor);
  if (!bytes.ok()) return Within(operand.name(), bytes.status());
  return bytes;
}

}  // namespace hone::kernels
