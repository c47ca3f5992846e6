#include "config/enclosure.h"

#include <sys/stat.h>
#include <unistd.h>

#include <set>

#include "base/hash.h"

namespace hone {
namespace {

// A cgroup refuses with EPERM, and a file's mode with EACCES. Opening one would wake its card.
void AddDeniedDevices(const std::filesystem::path& folder, std::set<std::string>& parts) {
  std::error_code ignored;
  for (const auto& device : std::filesystem::directory_iterator(folder, ignored)) {
    if (device.path().filename().native().starts_with("nvidia") &&
        access(device.path().c_str(), R_OK) != 0 && errno == EPERM)
      parts.insert(device.path());
  }
}

}  // namespace

Enclosure Enclosure::Of(const Variables& variables) {
  std::set<std::string> parts;
  for (const std::string_view name : kVariables) {
    const auto found = variables.find(std::string(name));
    if (found != variables.end() && !found->second.empty() && found->second != "all")
      parts.insert(fmt::format("{}={}", name, found->second));
  }
  for (const char* folder : {"/dev", "/dev/nvidia-caps"}) AddDeniedDevices(folder, parts);
  const std::string text = fmt::to_string(fmt::join(parts, "\n"));
  struct stat tmp{};
  stat("/tmp", &tmp);
  return {.grant = parts.empty() ? "" : Hash(text).substr(0, 8),
          .id = Hash(fmt::format("{} {} {}", tmp.st_dev, tmp.st_ino, text)).substr(0, 8)};
}

}  // namespace hone
