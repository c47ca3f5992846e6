#pragma once

#include <functional>

#include "server/core.h"

namespace hone::server {

// The two directions of an Execute call. Each returns false when its stream has ended.
struct ExecuteStream {
  std::function<bool(v1::ExecuteRequest&)> read;
  std::function<bool(const v1::ExecuteResponse&)> write;
};

// Nothing is tuned or stored until all of the input has arrived and is of the right size.
Status ServeExecute(Core& core, v1::ExecuteRequest& first, const ExecuteStream& stream,
                    const Caller& caller);

Status ServeKeep(Core& core, const std::function<bool(v1::KeepRequest&)>& read, const User& user);

}  // namespace hone::server
