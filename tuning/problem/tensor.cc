#include "tuning/problem/tensor.h"

#include <absl/strings/ascii.h>
#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <bit>

#include "tuning/problem/names.h"

namespace hone {
namespace {

// Far beyond any memory, and far enough below 2^63 that sums of spans are safe.
constexpr double kMaxElements = 0x1p48;

struct TypeFacts {
  int bytes;
  std::string_view numpy_name;
  std::array<std::string_view, 2> others = {};
};

// By v1::DType.
constexpr auto kTypes = std::to_array<TypeFacts>({
    {0, ""},
    {2, "float16", {"half", "fp16"}},
    {2, "bfloat16"},
    {4, "float32", {"float", "fp32"}},
    {8, "float64", {"double", "fp64"}},
    {1, "int8"},
    {2, "int16", {"short"}},
    {4, "int32", {"int"}},
    {8, "int64", {"long"}},
    {1, "uint8", {"uchar"}},
    {2, "uint16", {"ushort"}},
    {4, "uint32", {"uint", "unsigned"}},
    {8, "uint64", {"ulong", "size_t"}},
    {1, "bool"},
    {1, "float8_e4m3fn", {"e4m3", "fp8"}},
    {1, "float8_e5m2", {"e5m2"}},
});

std::vector<int64_t> RowMajorStrides(const v1::Tensor& tensor) {
  std::vector<int64_t> strides(tensor.shape_size(), 1);
  for (int i = tensor.shape_size() - 1; i > 0; --i) {
    strides[i - 1] = strides[i] * std::max<int64_t>(tensor.shape(i), 1);
  }
  return strides;
}

Status CheckSizes(const v1::Tensor& tensor) {
  const bool empty = std::ranges::count(tensor.shape(), 0) > 0;
  double count = 1;
  double span = 1;
  for (int i = 0; i < tensor.shape_size(); ++i) {
    const int64_t stride = tensor.strides().empty() ? 0 : tensor.strides(i);
    if (tensor.shape(i) < 0) return BadInput("the size {} is negative", tensor.shape(i));
    if (stride < 0 && tensor.shape(i) > 1 && !empty)
      return BadInput("the stride {} is negative; copy the tensor first", stride);
    const auto size = static_cast<double>(std::max<int64_t>(tensor.shape(i), 1));
    count *= size;
    span += (size - 1) * static_cast<double>(stride);
  }
  if (std::max(count, span) > kMaxElements) {
    return BadInput("the shape [{}] overflows: a tensor spans at most 2^48 elements",
                    fmt::join(tensor.shape(), ","));
  }
  return OkStatus();
}

}  // namespace

int ElementBytes(v1::DType dtype) {
  return static_cast<size_t>(dtype) < kTypes.size() ? kTypes[dtype].bytes : 0;
}

StatusOr<v1::DType> ParseDType(std::string_view name) {
  const std::string lower = absl::AsciiStrToLower(std::string(name));
  for (size_t dtype = 1; dtype < kTypes.size(); ++dtype) {
    const TypeFacts& type = kTypes[dtype];
    if (lower == type.numpy_name || (!lower.empty() && std::ranges::count(type.others, lower) > 0))
      return static_cast<v1::DType>(dtype);
  }
  return ParseName<v1::DType>(name);
}

std::string NumpyName(v1::DType dtype) { return std::string(kTypes.at(dtype).numpy_name); }

double UnitRoundoff(v1::DType dtype) {
  switch (dtype) {
    case v1::DTYPE_F16: return 0x1p-11;
    case v1::DTYPE_BF16: return 0x1p-8;
    case v1::DTYPE_F32: return 0x1p-24;
    case v1::DTYPE_I32: return 0;
    default: return 0x1p-53;
  }
}

v1::Tensor MakeTensor(v1::DType dtype, const std::vector<int64_t>& shape,
                      const std::vector<int64_t>& strides) {
  v1::Tensor tensor;
  tensor.set_dtype(dtype);
  tensor.mutable_shape()->Assign(shape.begin(), shape.end());
  tensor.mutable_strides()->Assign(strides.begin(), strides.end());
  return tensor;
}

int AlignmentOf(uint64_t bytes) { return 1 << std::countr_zero(bytes | kMaxAlignment); }

StatusOr<v1::Tensor> Canonical(v1::Tensor tensor) {
  const int rank = tensor.shape_size();
  const int element_bytes = ElementBytes(tensor.dtype());
  if (element_bytes == 0) return BadInput("the dtype is {}", NameOf(tensor.dtype()));
  if (rank > kMaxRank) return BadInput("{} dimensions are more than {}", rank, kMaxRank);
  if (!tensor.strides().empty() && tensor.strides_size() != rank) {
    return BadInput("there are {} strides for {} dimensions", tensor.strides_size(), rank);
  }
  HONE_RETURN_IF_ERROR(CheckSizes(tensor));

  const int alignment = tensor.alignment() == 0 ? kMaxAlignment : tensor.alignment();
  if (alignment < element_bytes || !std::has_single_bit(static_cast<unsigned>(alignment))) {
    return BadInput("the alignment {} is not a power of two of at least {} bytes", alignment,
                    element_bytes);
  }
  tensor.set_alignment(std::min(alignment, kMaxAlignment));

  const std::vector<int64_t> row_major = RowMajorStrides(tensor);
  const bool unused = tensor.strides().empty() || ElementCount(tensor) == 0;
  tensor.mutable_strides()->Resize(rank, 0);
  for (int i = 0; i < rank; ++i) {
    if (unused || tensor.shape(i) == 1) tensor.set_strides(i, row_major[i]);
  }
  return tensor;
}

int64_t ElementCount(const v1::Tensor& tensor) {
  int64_t count = 1;
  for (const int64_t size : tensor.shape()) count *= size;
  return count;
}

int64_t SpanBytes(const v1::Tensor& tensor) {
  if (ElementCount(tensor) == 0) return 0;
  int64_t last = 0;
  for (int i = 0; i < tensor.shape_size(); ++i) last += (tensor.shape(i) - 1) * tensor.strides(i);
  return (last + 1) * ElementBytes(tensor.dtype());
}

bool IsRowMajor(const v1::Tensor& tensor) {
  return std::ranges::equal(tensor.strides(), RowMajorStrides(tensor));
}

bool IsDense(const v1::Tensor& tensor) {
  return !MayOverlap(tensor) &&
         SpanBytes(tensor) == ElementCount(tensor) * ElementBytes(tensor.dtype());
}

bool MayOverlap(const v1::Tensor& tensor) {
  std::vector<std::pair<int64_t, int64_t>> dimensions;
  for (int i = 0; i < tensor.shape_size(); ++i) {
    if (tensor.shape(i) > 1) dimensions.emplace_back(tensor.strides(i), tensor.shape(i));
  }
  std::ranges::sort(dimensions);
  int64_t covered = 1;
  for (const auto& [stride, size] : dimensions) {
    if (stride < covered) return true;
    covered += (size - 1) * stride;
  }
  return false;
}

std::string TensorText(const v1::Tensor& tensor) {
  std::string text = fmt::format("{}[{}]", NameOf(tensor.dtype()), fmt::join(tensor.shape(), ","));
  if (!IsRowMajor(tensor)) text += fmt::format(":[{}]", fmt::join(tensor.strides(), ","));
  if (tensor.alignment() != kMaxAlignment) text += fmt::format("@{}", tensor.alignment());
  return text;
}

std::vector<const v1::Tensor*> TensorsOf(const v1::Problem& problem) {
  std::vector<const v1::Tensor*> tensors;
  tensors.reserve(problem.inputs_size() + problem.outputs_size());
  for (const v1::Tensor& tensor : problem.inputs()) tensors.push_back(&tensor);
  for (const v1::Tensor& tensor : problem.outputs()) tensors.push_back(&tensor);
  return tensors;
}

}  // namespace hone
