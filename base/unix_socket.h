#pragma once

#include <filesystem>
#include <optional>
#include <string_view>

#include "base/status.h"
#include "base/unique_fd.h"

namespace hone {

// The PATH of "unix:PATH"; none for any other address.
std::optional<std::filesystem::path> UnixSocketPath(std::string_view address);

// Whether some process accepts connections there now.
bool IsListening(const std::filesystem::path& path);

// A non-blocking listening socket that only this user and `group` can open. Nothing may exist at
// `path`.
StatusOr<UniqueFd> ListenPrivately(const std::filesystem::path& path,
                                   std::optional<gid_t> group = {});

}  // namespace hone
