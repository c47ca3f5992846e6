#include "base/machine.h"

#include <absl/strings/ascii.h>
#include <sys/vfs.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <fstream>
#include <optional>

namespace hone {
namespace {

std::optional<std::string> CpuInfo(std::string_view field) {
  std::ifstream cpuinfo("/proc/cpuinfo");
  for (std::string line; std::getline(cpuinfo, line);) {
    if (!line.starts_with(field)) continue;
    std::string value = line.substr(line.find(':') + 1);
    absl::RemoveExtraAsciiWhitespace(&value);
    return value;
  }
  return std::nullopt;
}

}  // namespace

std::string HostName() {
  std::array<char, 256> name{};
  gethostname(name.data(), name.size() - 1);
  return name.data();
}

std::string CpuName() { return CpuInfo("model name").value_or("CPU"); }

std::string CpuFeatures() { return CpuInfo("flags").value_or(CpuInfo("Features").value_or("")); }

bool IsOnNetwork(std::filesystem::path path) {
  constexpr auto kNetworks = std::to_array<uint32_t>({
      0x00006969,  // NFS
      0x0bd00bd0,  // Lustre
      0x47504653,  // GPFS
      0x19830326,  // BeeGFS
      0x00c36400,  // Ceph
      0xaad7aaea,  // PanFS
      0x5346414f,  // AFS
      0xff534d42,  // CIFS
      0xfe534d42,  // SMB2
  });
  struct statfs system{};
  while (statfs(path.c_str(), &system) != 0 && path != path.parent_path())
    path = path.parent_path();
  return std::ranges::count(kNetworks, static_cast<uint32_t>(system.f_type)) > 0;
}

}  // namespace hone
