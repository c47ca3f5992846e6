#pragma once

#include <string>

#include "config/config.h"

namespace hone::server {

// Whom a call is made for.
struct User {
  std::string name;  // That of its namespace. Empty for the daemon's own user.
  Role role = Role::kAdmin;
  bool own = true;  // It runs as the daemon's user, or as root, on this machine.

  // What has no owner is the daemon's, which all can see.
  bool Sees(const std::string& owner) const {
    return owner.empty() || owner == name || role == Role::kAdmin;
  }

  // A name that the user has chosen, made distinct from all other users' names.
  std::string Scoped(const std::string& chosen) const {
    return name.empty() || chosen.empty() ? chosen : name + '\n' + chosen;
  }
};

}  // namespace hone::server
