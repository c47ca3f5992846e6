#include "base/machine.h"

#include <absl/strings/ascii.h>
#include <sys/vfs.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <fstream>

namespace hone {

std::string HostName() {
  std::array<char, 256> name{};
  gethostname(name.data(), name.size() - 1);
  return name.data();
}

std::string CpuName() {
  std::ifstream cpuinfo("/proc/cpuinfo");
  for (std::string line; std::getline(cpuinfo, line);) {
    if (!line.starts_with("model name")) continue;
    std::string name = line.substr(line.find(':') + 1);
    absl::RemoveExtraAsciiWhitespace(&name);
    return name;
  }
  return "CPU";
}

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
