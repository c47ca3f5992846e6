#include "config/secrets.h"

#include "base/files.h"

namespace hone {

StatusOr<std::string> ReadSettingsFile(const char* setting, const std::filesystem::path& path) {
  StatusOr<std::string> text = ReadFile(path);
  if (!text.ok()) return BadInput("{}: {}", setting, MessageOf(text.status()));
  return text;
}

StatusOr<std::string> ReadPem(const char* setting, const std::filesystem::path& path) {
  if (path.empty()) return "";
  HONE_ASSIGN_OR_RETURN(std::string text, ReadSettingsFile(setting, path));
  if (text.find("-----BEGIN") == std::string::npos)
    return BadInput("{}: {} is not a PEM file", setting, path.string());
  return text;
}

}  // namespace hone
