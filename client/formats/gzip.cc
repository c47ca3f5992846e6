#include "client/formats/gzip.h"

#include <absl/cleanup/cleanup.h>
#include <zlib.h>

#include <array>

namespace hone {

StatusOr<std::string> Gunzipped(std::string content) {
  constexpr size_t kMostBytes = size_t{1} << 31;
  if (!content.starts_with("\x1f\x8b")) return content;
  z_stream stream{};
  if (content.size() > kMostBytes || inflateInit2(&stream, MAX_WBITS + 16) != Z_OK)
    return BadInput("it is too large");
  const absl::Cleanup end = [&] { inflateEnd(&stream); };
  stream.next_in = reinterpret_cast<Bytef*>(content.data());
  stream.avail_in = content.size();

  std::string text;
  for (std::array<Bytef, 1 << 16> chunk{}; text.size() <= kMostBytes;) {
    stream.next_out = chunk.data();
    stream.avail_out = chunk.size();
    const int result = inflate(&stream, Z_NO_FLUSH);
    if (result != Z_OK && result != Z_STREAM_END)
      return BadInput("its gzip data is {}", result == Z_BUF_ERROR ? "truncated" : "damaged");
    text.append(chunk.data(), stream.next_out);
    if (result == Z_STREAM_END && stream.avail_in == 0) return text;
    if (result == Z_STREAM_END) inflateReset(&stream);  // Files can be joined end to end.
  }
  return BadInput("it unpacks to more than 2 GiB");
}

}  // namespace hone
