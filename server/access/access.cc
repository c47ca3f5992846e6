#include "server/access/access.h"

#include <grp.h>

#include <utility>

#include "config/secrets.h"
#include "server/access/peer.h"

namespace hone::server {
namespace {

constexpr Seconds kRefreshEvery{1};

StatusOr<gid_t> GroupNamed(const std::string& name) {
  if (const group* found = getgrnam(name.c_str())) return found->gr_gid;  // NOLINT: no thread yet.
  const int64_t number = ParseCount(name).value_or(-1);
  if (!std::in_range<gid_t>(number)) return BadInput("access.group: there is no group '{}'", name);
  return static_cast<gid_t>(number);
}

Status CheckTcpSettings(const Config& config) {
  if (config.certificate.empty() != config.key.empty())
    return BadInput("access.certificate and access.key go together");
  if (config.certificate.empty() && !config.client_authority.empty())
    return BadInput("access.client_authority needs access.certificate");
  if (config.insecure || (!config.certificate.empty() && !config.users.empty())) return OkStatus();
  return BadInput(
      "the daemon runs code that it is sent, so TCP needs access.certificate, access.key and "
      "access.users; or pass --insecure, to trust the network and all who reach the port");
}

}  // namespace

Access::Access(Config config, bool on_tcp, Log log)
    : config_(std::move(config)), on_tcp_(on_tcp), log_(std::move(log)) {}

StatusOr<std::unique_ptr<Access>> Access::Open(const Config& config, bool on_tcp, const Log& log) {
  std::unique_ptr<Access> access(new Access(config, on_tcp, log));
  if (!config.group.empty()) {
    HONE_ASSIGN_OR_RETURN(access->group_, GroupNamed(config.group));
  }
  if (!on_tcp) return access;
  HONE_RETURN_IF_ERROR(CheckTcpSettings(config));
  HONE_RETURN_IF_ERROR(access->ReadUsers());
  if (config.users.empty()) log.Warn("insecure: whoever reaches the port is an administrator");
  if (config.certificate.empty()) log.Warn("insecure: calls over TCP are not encrypted");
  return access;
}

bool Access::Admits(int socket) const {
  const std::optional<ucred> peer = PeerOf(socket);
  return peer && (IsOwn(*peer) || (group_ && PeerIsIn(socket, *group_)));
}

void Access::Refresh() {
  if (!on_tcp_ || Clock::now() - refreshed_ < kRefreshEvery) return;
  refreshed_ = Clock::now();
  const Status problem = ReadUsers();
  if (std::exchange(users_problem_, problem) != problem && !problem.ok())
    log_.Warn(MessageOf(problem) + "; the users stay as they were");
}

Status Access::ReadUsers() {
  if (config_.users.empty()) return OkStatus();
  HONE_ASSIGN_OR_RETURN(const std::string text, ReadSettingsFile("access.users", config_.users));
  StatusOr<UsersFile> users = UsersFile::Parse(text);
  if (!users.ok()) return Within(config_.users.string(), users.status());
  const std::lock_guard lock(mutex_);
  users_ = *std::move(users);
  return OkStatus();
}

StatusOr<User> Access::Identify(const Credentials& credentials) const {
  if (credentials.socket >= 0) {
    const std::optional<ucred> peer = PeerOf(credentials.socket);
    if (!peer) return absl::UnauthenticatedError("the connection has ended");
    if (IsOwn(*peer)) return User();
    return User{.name = fmt::format("uid:{}", peer->uid), .role = config_.group_role, .own = false};
  }
  if (config_.insecure && config_.users.empty())
    return User{.name = "", .role = Role::kAdmin, .own = false};
  const std::lock_guard lock(mutex_);
  if (!credentials.token.empty()) {
    if (std::optional<User> user = users_.WithToken(credentials.token)) return *std::move(user);
    return absl::UnauthenticatedError("the daemon does not know this token");
  }
  if (std::optional<User> user = users_.Named(credentials.certified)) return *std::move(user);
  return absl::UnauthenticatedError(
      credentials.certified.empty()
          ? "the daemon needs a token or a certificate; set HONE_TOKEN or client.certificate"
          : "the name in this certificate is not among the daemon's users");
}

StatusOr<Access::Pass> Access::Admit(const Credentials& credentials, Role needed) {
  HONE_ASSIGN_OR_RETURN(User user, Identify(credentials));
  if (user.role < needed) {
    return Error(Code::kPermissionDenied, "this needs the role {}, and {} has the role {}",
                 RoleName(needed), user.name, RoleName(user.role));
  }
  if (user.role == Role::kAdmin) return Pass{std::move(user)};
  const std::lock_guard lock(mutex_);
  const auto calls = calls_.try_emplace(user.name, 0).first;
  if (calls->second >= config_.max_user_calls) {
    return Error(Code::kResourceExhausted,
                 "{} has {} calls open, which is access.max_user_calls; ask again later", user.name,
                 calls->second);
  }
  ++calls->second;
  return Pass{std::move(user), {this, [this, calls](void*) {
                                  const std::lock_guard ending(mutex_);
                                  if (--calls->second == 0) calls_.erase(calls);
                                }}};
}

}  // namespace hone::server
