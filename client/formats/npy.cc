#include "client/formats/npy.h"

#include <absl/strings/ascii.h>
#include <absl/strings/str_split.h>
#include <fmt/format.h>

#include <algorithm>
#include <array>

#include "base/numbers.h"
#include "client/formats/text_file.h"
#include "tuning/problem/names.h"
#include "tuning/problem/tensor.h"

namespace hone {
namespace {

constexpr std::string_view kMagic = "\x93NUMPY";

// By v1::DType.
constexpr auto kCodes = std::to_array<std::string_view>(
    {"", "f2", "", "f4", "f8", "i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8", "b1"});

// The header is a Python dictionary. This gives the text between `open` and `close` after a key.
StatusOr<std::string> Field(std::string_view header, std::string_view key, std::string_view open,
                            std::string_view close) {
  const std::string start = fmt::format("'{}':{}", key, open);
  const size_t found = header.find(start);
  const size_t end =
      found == std::string_view::npos ? found : header.find_first_of(close, found + start.size());
  if (end == std::string_view::npos) return BadInput("its header has no plain '{}'", key);
  return std::string(header.substr(found + start.size(), end - found - start.size()));
}

StatusOr<std::vector<int64_t>> ParseShape(std::string_view header) {
  HONE_ASSIGN_OR_RETURN(const std::string text, Field(header, "shape", "(", ")"));
  std::vector<int64_t> shape;
  for (std::string size : std::vector<std::string>(absl::StrSplit(text, ',', absl::SkipEmpty()))) {
    if (size.ends_with('L')) size.pop_back();  // Python 2 wrote its long integers so.
    const StatusOr<int64_t> count = ParseCount(size);
    if (!count.ok()) return Within("its shape", count.status());
    shape.push_back(*count);
  }
  return shape;
}

StatusOr<v1::Tensor> ParseTensor(std::string_view header, const std::string& descr) {
  const auto* const type =
      descr.find_first_of("<>=|") == 0 ? std::ranges::find(kCodes, descr.substr(1)) : kCodes.end();
  if (type == kCodes.end() || type->empty())
    return BadInput("its dtype is '{:.20}'; convert it to floats, integers or bools", descr);
  const auto dtype = static_cast<v1::DType>(type - kCodes.begin());
  HONE_ASSIGN_OR_RETURN(std::vector<int64_t> shape, ParseShape(header));
  HONE_ASSIGN_OR_RETURN(const std::string fortran, Field(header, "fortran_order", "", ",}"));
  if (fortran == "False") return Canonical(MakeTensor(dtype, shape));
  if (fortran != "True") return BadInput("its fortran_order is neither True nor False");

  std::ranges::reverse(shape);
  HONE_ASSIGN_OR_RETURN(v1::Tensor tensor, Canonical(MakeTensor(dtype, shape)));
  std::ranges::reverse(*tensor.mutable_shape());
  std::ranges::reverse(*tensor.mutable_strides());
  return tensor;
}

// Takes the magic, the version and the header off `content`, and returns the header without spaces.
StatusOr<std::string> TakeHeader(std::string& content) {
  if (!content.starts_with(kMagic)) {
    if (kMagic.starts_with(content))
      return BadInput("it is truncated, at {} bytes", content.size());
    return BadInput("it is not a .npy file{}",
                    content.starts_with("PK") ? "; unpack an .npz first" : "");
  }
  const auto byte = [&](size_t i) -> size_t {
    return i < content.size() ? static_cast<unsigned char>(content[i]) : 0;
  };
  const size_t start = byte(6) == 1 ? 10 : 12;
  const size_t length =
      byte(8) | byte(9) << 8 | (start == 12 ? byte(10) << 16 | byte(11) << 24 : 0);
  if (content.size() > 6 && (byte(6) < 1 || byte(6) > 3))
    return BadInput("its format version {} is unknown", byte(6));
  if (content.size() < start + length) return BadInput("it is truncated within its header");

  std::string header = content.substr(start, length);
  content.erase(0, start + length);
  std::erase_if(header, absl::ascii_isspace);
  std::ranges::replace(header, '"', '\'');
  std::ranges::replace_if(header, [](unsigned char c) { return !absl::ascii_isprint(c); }, '?');
  return header;
}

}  // namespace

StatusOr<Array> ParseNpy(std::string content) {
  HONE_ASSIGN_OR_RETURN(const std::string header, TakeHeader(content));
  HONE_ASSIGN_OR_RETURN(const std::string descr, Field(header, "descr", "'", "'"));
  HONE_ASSIGN_OR_RETURN(v1::Tensor tensor, ParseTensor(header, descr));
  if (const int64_t needed = SpanBytes(tensor); std::ssize(content) != needed) {
    return BadInput("it is {}: {} needs {} bytes of data, and there are {}",
                    std::ssize(content) < needed ? "truncated" : "too long", TensorText(tensor),
                    needed, content.size());
  }
  if (descr.starts_with('>')) {
    const int size = ElementBytes(tensor.dtype());
    for (auto element = content.begin(); element != content.end(); element += size)
      std::reverse(element, element + size);
  }
  return Array{std::move(tensor), std::move(content)};
}

StatusOr<Array> ReadNpy(const std::filesystem::path& path) {
  HONE_ASSIGN_OR_RETURN(std::string content, ReadInput(path));
  StatusOr<Array> array = ParseNpy(std::move(content));
  if (!array.ok()) return Within(path.string(), array.status());
  return array;
}

Array InRowMajorOrder(Array array) {
  const v1::Tensor& from = array.tensor;
  v1::Tensor to = from;
  to.clear_strides();
  to = Canonical(to).value_or(from);
  if (std::ranges::equal(to.strides(), from.strides())) return array;
  const int size = ElementBytes(from.dtype());
  std::string bytes;
  bytes.reserve(SpanBytes(to));
  for (int64_t index = 0, count = ElementCount(to); index < count; ++index) {
    int64_t offset = 0;
    for (int axis = 0; axis < to.shape_size(); ++axis)
      offset += index / to.strides(axis) % to.shape(axis) * from.strides(axis);
    bytes.append(array.bytes, offset * size, size);
  }
  return {std::move(to), std::move(bytes)};
}

StatusOr<std::string> NpyHeader(const v1::Tensor& tensor) {
  if (tensor.dtype() == v1::DTYPE_BF16 || IsFp8(tensor.dtype()))
    return BadInput(".npy has no {}", NameOf(tensor.dtype()));
  std::string header = fmt::format("{{'descr': '<{}', 'fortran_order': False, 'shape': ({}{}), }}",
                                   kCodes.at(tensor.dtype()), fmt::join(tensor.shape(), ", "),
                                   tensor.shape_size() == 1 ? "," : "");
  // The data starts on a multiple of 64 bytes.
  header.resize(RoundUp(std::ssize(header) + 11, 64) - 11, ' ');
  header += '\n';
  return std::string(kMagic) +
         std::string{1, 0, static_cast<char>(header.size()),
                     static_cast<char>(header.size() >> 8)} +
         header;
}

}  // namespace hone
