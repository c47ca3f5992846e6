#include "server/worker/confinement.h"

#include <absl/strings/match.h>
#include <absl/strings/str_split.h>
#include <fcntl.h>
#include <linux/landlock.h>
#include <seccomp.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/syscall.h>

#include <algorithm>
#include <array>

#include "base/shared_library.h"
#include "base/unique_fd.h"
#include "kernels/compile/toolchain.h"

namespace hone::server {
namespace {

namespace fs = std::filesystem;

constexpr rlim_t kMaxFileBytes = rlim_t{1} << 30;
constexpr auto kKeptVariables =
    std::to_array<std::string_view>({"PATH", "LD_LIBRARY_PATH", "CC", "CXX"});

// Debian 12's header ends at the second version of Landlock.
constexpr uint64_t kTruncate = 1 << 14;
constexpr uint64_t kScopeSocketsAndSignals = 3;
struct Ruleset {
  uint64_t files = 0;
  uint64_t network = 0;
  uint64_t scopes = 0;
};

constexpr uint64_t kRead =
    LANDLOCK_ACCESS_FS_EXECUTE | LANDLOCK_ACCESS_FS_READ_FILE | LANDLOCK_ACCESS_FS_READ_DIR;
constexpr uint64_t kUse = kRead | LANDLOCK_ACCESS_FS_WRITE_FILE | kTruncate;
constexpr uint64_t kOnlyFolders = ~kUse | LANDLOCK_ACCESS_FS_READ_DIR;

long LandlockVersion() {
  return syscall(__NR_landlock_create_ruleset, nullptr, 0, LANDLOCK_CREATE_RULESET_VERSION);
}
bool HasSeccomp() { return prctl(PR_GET_SECCOMP) >= 0; }

std::map<fs::path, uint64_t> RightsFor(const worker::Confinement& confinement, Duty duty) {
  std::map<fs::path, uint64_t> rights;
  for (const char* path : {"/usr", "/bin", "/lib", "/lib64", "/etc/ld.so.cache", "/dev/urandom"})
    rights[path] = kRead;
  for (const fs::path& folder : kernels::ToolchainFolders()) rights[folder] = kRead;
  for (const fs::path& folder : WheelFolders()) rights[folder] = kRead;
  for (const std::string& path : confinement.readable()) rights[path] = kRead;
  const std::string libraries = EnvironmentVariables()["LD_LIBRARY_PATH"];
  for (const auto folder : absl::StrSplit(libraries, ':')) {
    if (absl::StartsWith(folder, "/")) rights[std::string(folder)] = kRead;
  }
  rights["/dev/null"] = kUse;
  rights[confinement.folder()] = ~uint64_t{0};
  if (duty == Duty::kCompiling) return rights;

  // Landlock itself hides what /proc says of other processes' memory, files and environment.
  rights["/proc"] = rights["/sys"] = kRead;
  if (duty == Duty::kRunningOnCpu) return rights;
  rights["/proc/self"] = kUse;  // The driver names its threads, and does not start if it cannot.
  std::error_code ignored;
  for (const fs::directory_entry& device : fs::directory_iterator("/dev", ignored)) {
    if (device.path().filename().string().starts_with("nvidia") || device.path() == "/dev/dxg")
      rights[device] = kUse;
  }
  return rights;
}

Status RestrictFiles(const std::map<fs::path, uint64_t>& rights) {
  const long version = LandlockVersion();
  if (version < 1) return OkStatus();
  Ruleset rules{.files = LANDLOCK_ACCESS_FS_REFER - 1,
                .scopes = version >= 6 ? kScopeSocketsAndSignals : 0};
  if (version >= 2) rules.files |= LANDLOCK_ACCESS_FS_REFER;
  if (version >= 3) rules.files |= kTruncate;
  const UniqueFd ruleset(
      static_cast<int>(syscall(__NR_landlock_create_ruleset, &rules, sizeof rules, 0)));
  for (const auto& [path, wanted] : rights) {
    const UniqueFd place(open(path.c_str(), O_PATH | O_CLOEXEC));
    std::error_code ignored;
    const landlock_path_beneath_attr rule{
        .allowed_access =
            wanted & rules.files & ~(fs::is_directory(path, ignored) ? 0 : kOnlyFolders),
        .parent_fd = place.get()};
    if (place &&
        syscall(__NR_landlock_add_rule, ruleset.get(), LANDLOCK_RULE_PATH_BENEATH, &rule, 0) != 0)
      return SystemError("Landlock cannot allow {}", path.string());
  }
  return syscall(__NR_landlock_restrict_self, ruleset.get(), 0) == 0 ? OkStatus()
                                                                     : SystemError("Landlock");
}

// No sockets, and no way out of the process group that the daemon kills. CUDA needs Unix sockets.
Status RestrictCalls(Duty duty) {
  if (!HasSeccomp()) return OkStatus();
  const std::unique_ptr<void, decltype(&seccomp_release)> filter(seccomp_init(SCMP_ACT_ALLOW),
                                                                 seccomp_release);
  const auto deny = [&](int call, std::initializer_list<scmp_arg_cmp> when = {}) {
    return seccomp_rule_add_array(filter.get(), SCMP_ACT_ERRNO(EPERM), call, when.size(),
                                  when.begin()) == 0;
  };
  bool added = duty == Duty::kRunningOnGpu ? deny(SCMP_SYS(socket), {{0, SCMP_CMP_NE, AF_UNIX, 0}})
                                           : deny(SCMP_SYS(socket));
  for (const int call :
       {SCMP_SYS(setsid), SCMP_SYS(setpgid), SCMP_SYS(io_uring_setup), SCMP_SYS(ptrace),
        SCMP_SYS(process_vm_readv), SCMP_SYS(process_vm_writev), SCMP_SYS(keyctl), SCMP_SYS(bpf)})
    added = added && deny(call);
  return added && seccomp_load(filter.get()) == 0
             ? OkStatus()
             : absl::FailedPreconditionError("seccomp refuses the filter");
}

void Limit(int resource, rlim_t most) {
  rlimit limit{};
  getrlimit(resource, &limit);
  limit.rlim_cur = limit.rlim_max = std::min(limit.rlim_cur, most);
  setrlimit(resource, &limit);
}

}  // namespace

Status Confine(const worker::Confinement& confinement, Duty duty) {
  if (chdir(confinement.folder().c_str()) != 0)
    return SystemError("cannot enter {}", confinement.folder());
  Limit(RLIMIT_FSIZE, kMaxFileBytes);
#ifndef __SANITIZE_ADDRESS__  // Its shadow alone takes terabytes of addresses.
  if (duty == Duty::kCompiling) Limit(RLIMIT_AS, confinement.compile_memory_bytes());
#endif
  if (!confinement.enforced()) return OkStatus();
  prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0);
  HONE_RETURN_IF_ERROR(RestrictFiles(RightsFor(confinement, duty)));
  return RestrictCalls(duty);
}

std::vector<std::string> MeansOfConfinement() {
  std::vector<std::string> means;
  if (LandlockVersion() >= 1) means.push_back(fmt::format("Landlock {}", LandlockVersion()));
  if (HasSeccomp()) means.emplace_back("seccomp");
  return means;
}

std::string MissingConfinement() {
  if (LandlockVersion() < 1) return HasSeccomp() ? "Landlock" : "Landlock and seccomp";
  return HasSeccomp() ? "" : "seccomp";
}

Variables ConfinedVariables(const fs::path& folder) {
  Variables variables = EnvironmentVariables();
  std::erase_if(variables, [](const auto& variable) {
    const std::string& name = variable.first;
    return std::ranges::count(kKeptVariables, name) == 0 && !name.starts_with("CUDA_") &&
           !name.starts_with("OMP_") && !name.ends_with("SAN_OPTIONS");
  });
  variables["HOME"] = variables["TMPDIR"] = folder;
  variables["CCACHE_DISABLE"] = variables["CUDA_CACHE_DISABLE"] = "1";
  return variables;
}

}  // namespace hone::server
