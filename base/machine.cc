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

bool IsOnLocalDisk(std::filesystem::path path) {
  constexpr auto kLocal = std::to_array<uint32_t>({
      0x0000ef53,  // ext2, ext3 and ext4
      0x58465342,  // XFS
      0x9123683e,  // Btrfs
      0x2fc12fc1,  // ZFS
      0xca451a4e,  // bcachefs
      0xf2f52010,  // F2FS
      0x3153464a,  // JFS
      0x00003434,  // NILFS
      0x52654973,  // ReiserFS
      0x24051905,  // UBIFS
      0x01021994,  // tmpfs
      0x858458f6,  // ramfs
      0x794c7630,  // OverlayFS
      0x0000f15f,  // eCryptfs
      0x73717368,  // SquashFS
      0xe0f5e1e2,  // EROFS
      0x00004d44,  // FAT
      0x2011bab0,  // exFAT
      0x7366746e,  // NTFS
      0x00009fa0,  // procfs, where nothing can be stored
      0x62656572,  // sysfs, likewise
  });
  struct statfs system{};
  while (statfs(path.c_str(), &system) != 0 && path != path.parent_path())
    path = path.parent_path();
  return std::ranges::count(kLocal, static_cast<uint32_t>(system.f_type)) > 0;
}

}  // namespace hone
