#pragma once

#include <map>
#include <optional>

#include "server/access/user.h"

namespace hone::server {

// Those who may call over TCP. Each line of the file is NAME ROLE [TOKEN]; # begins a comment.
class UsersFile {
 public:
  // An error names the line, and repeats nothing of it.
  static StatusOr<UsersFile> Parse(std::string_view text);

  std::optional<User> WithToken(std::string_view token) const;
  std::optional<User> Named(const std::string& name) const;

 private:
  Status AddLine(std::string_view line);

  std::map<std::string, Role> roles_;         // By name.
  std::map<std::string, std::string> names_;  // By a token's hash, so that timing betrays no token.
};

}  // namespace hone::server
