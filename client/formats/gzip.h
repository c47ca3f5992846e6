#pragma once

#include <string>

#include "base/status.h"

namespace hone {

// What a gzip file holds, up to 2 GiB. Anything else comes back as it is.
StatusOr<std::string> Gunzipped(std::string content);

}  // namespace hone
