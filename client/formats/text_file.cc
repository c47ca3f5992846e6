#include "client/formats/text_file.h"

#include <absl/strings/str_replace.h>

#include "base/files.h"

namespace hone {

StatusOr<std::string> ReadInput(const std::filesystem::path& path) {
  StatusOr<std::string> content = ReadFile(path);
  if (!content.ok()) return BadInput("{}", MessageOf(content.status()));
  return content;
}

StatusOr<std::string> CleanText(std::string_view text, std::string_view name) {
  if (text.starts_with("\xff\xfe") || text.starts_with("\xfe\xff") ||
      text.substr(0, 4).find('\0') != std::string_view::npos)
    return BadInput("{} is UTF-16 or UTF-32; save it as UTF-8", name);
  if (constexpr std::string_view kByteOrderMark = "\xef\xbb\xbf"; text.starts_with(kByteOrderMark))
    text.remove_prefix(kByteOrderMark.size());
  return absl::StrReplaceAll(std::string(text), {{"\r\n", "\n"}, {"\r", "\n"}});
}

StatusOr<std::string> ReadText(const std::filesystem::path& path) {
  HONE_ASSIGN_OR_RETURN(const std::string content, ReadInput(path));
  return CleanText(content, path.string());
}

}  // namespace hone
