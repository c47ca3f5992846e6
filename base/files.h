#pragma once

#include <filesystem>
#include <functional>
#include <initializer_list>
#include <string>
#include <string_view>

#include "base/status.h"

namespace hone {

// Everything that `fd` yields until its end. `name` is for the error's message.
StatusOr<std::string> ReadToEnd(int fd, std::string_view name);

StatusOr<std::string> ReadFile(const std::filesystem::path& path);

// Writes the parts one after another. A file is replaced whole or left as it was, also through
// symbolic links, and keeps its permissions. A pipe, a device or an open descriptor is appended to.
Status WriteFile(const std::filesystem::path& path, std::initializer_list<std::string_view> parts);

using Sink = std::function<Status(std::string_view)>;

// The same, with what `produce` gives its sink.
Status WriteFile(const std::filesystem::path& path,
                 const std::function<Status(const Sink&)>& produce);

// Gives the sink all of a file, in pieces of at most 1 MiB.
Status CopyFile(const std::filesystem::path& path, const Sink& sink);

}  // namespace hone
