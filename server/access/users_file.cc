#include "server/access/users_file.h"

#include <absl/strings/ascii.h>
#include <absl/strings/str_replace.h>
#include <absl/strings/str_split.h>

#include <algorithm>

#include "base/hash.h"

namespace hone::server {
namespace {

constexpr size_t kMaxUserName = 64;
constexpr size_t kMinToken = 16;

// With no colon, it cannot be taken for a Unix user's "uid:N".
bool IsUserName(const std::string& name) {
  return name.size() <= kMaxUserName && std::ranges::all_of(name, [](char c) {
           return absl::ascii_isalnum(c) || std::string_view("._-@").find(c) != std::string::npos;
         });
}

}  // namespace

StatusOr<UsersFile> UsersFile::Parse(std::string_view text) {
  if (text.starts_with("\xef\xbb\xbf")) text.remove_prefix(3);
  UsersFile file;
  const std::vector<std::string> lines = absl::StrSplit(
      absl::StrReplaceAll(std::string(text), {{"\r\n", "\n"}}), absl::ByAnyChar("\r\n"));
  for (size_t i = 0; i < lines.size(); ++i)
    HONE_RETURN_IF_ERROR(Within(fmt::format("line {}", i + 1), file.AddLine(lines[i])));
  return file;
}

Status UsersFile::AddLine(std::string_view line) {
  std::vector<std::string> words =
      absl::StrSplit(std::string(line), absl::ByAnyChar(" \t"), absl::SkipEmpty());
  words.erase(std::ranges::find(words, '#', [](const std::string& word) { return word[0]; }),
              words.end());
  if (words.empty()) return OkStatus();
  if (words.size() < 2 || words.size() > 3) return BadInput("it is not NAME ROLE [TOKEN]");
  const std::string& name = words[0];
  if (!IsUserName(name))
    return BadInput("a name is at most {} letters, digits and any of ._-@", kMaxUserName);
  HONE_ASSIGN_OR_RETURN(const Role role, ParseRole(words[1]));
  if (roles_.try_emplace(name, role).first->second != role)
    return BadInput("an earlier line gives this user another role");
  if (words.size() == 2) return OkStatus();
  if (words[2].size() < kMinToken || !std::ranges::all_of(words[2], absl::ascii_isgraph))
    return BadInput("a token is {} or more ASCII characters; try `openssl rand -hex 24`",
                    kMinToken);
  if (!names_.try_emplace(Hash(words[2]), name).second)
    return BadInput("an earlier line has the same token");
  return OkStatus();
}

std::optional<User> UsersFile::WithToken(std::string_view token) const {
  const auto found = names_.find(Hash(token));
  return found == names_.end() ? std::nullopt : Named(found->second);
}

std::optional<User> UsersFile::Named(const std::string& name) const {
  const auto found = roles_.find(name);
  if (found == roles_.end()) return std::nullopt;
  return User{.name = name, .role = found->second, .own = false};
}

}  // namespace hone::server
