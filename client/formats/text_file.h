#pragma once

#include <filesystem>
#include <string>

#include "base/status.h"

namespace hone {

// A file that a person has named, so that failing to read it is bad input.
StatusOr<std::string> ReadInput(const std::filesystem::path& path);

// Text with no byte-order mark, and with "\n" at the end of each line. UTF-16 is refused by `name`.
StatusOr<std::string> CleanText(std::string_view text, std::string_view name);

StatusOr<std::string> ReadText(const std::filesystem::path& path);

}  // namespace hone
