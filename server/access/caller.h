#pragma once

#include <functional>
#include <string>

#include "hone/v1/messages.pb.h"
#include "server/access/user.h"

namespace hone::server {

// Who has made a request, and how to reach them while it lasts.
struct Caller {
  std::function<std::string()> name;  // Costs system calls, which a look-up does without.
  std::function<bool()> has_left;
  std::function<void(const v1::Progress&)> on_progress;  // May be empty.
  User user = {};
};

}  // namespace hone::server
