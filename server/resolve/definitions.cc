#include "server/resolve/definitions.h"

#include "kernels/compile/toolchain.h"
#include "server/worker/confinement.h"

namespace hone::server {
namespace {

constexpr size_t kKeptBytes = 2 * Definitions::kMaxBytes;
constexpr size_t kParsedBytes = 256 << 10;  // A generous guess, which also bounds their number.

}  // namespace

Definitions::Definitions(const Config& config, Registry::Definer definer,
                         const ComputeResources& resources)
    : definer_(std::move(definer)),
      resources_(resources),
      confine_(config.confine),
      allow_host_code_(config.allow_host_code),
      entries_(kKeptBytes) {}

StatusOr<std::string> Definitions::Add(const std::string& serialised, const User& user,
                                       const std::function<Status()>& may_compile) {
  if (const std::string missing = MissingConfinement(); !missing.empty()) {
    if (confine_ == Confining::kRequired)
      return Error(Code::kFailedPrecondition,
                   "source.confine is 'required', and this kernel has no {}", missing);
    if (confine_ == Confining::kAvailable && !user.own)
      return Error(Code::kPermissionDenied,
                   "the daemon's Linux has no {}, so source could read the daemon's files, and is "
                   "taken only from its own user on its Unix socket; use a daemon of your own",
                   missing);
    if (confine_ == Confining::kAvailable)
      std::call_once(warned_, [&] {
        resources_.log.Warn("callers' code is not fully confined: this kernel has no " + missing);
      });
  }
  v1::Definition definition;
  if (!definition.ParseFromString(serialised)) return BadInput("Define's data is not a Definition");
  Entry entry;
  HONE_ASSIGN_OR_RETURN(entry.family, definer_(std::move(definition)));
  const FamilyCode& code = entry.family->code();
  const FamilyCode::Submission submission = code.submission.value_or(FamilyCode::Submission());
  if (!submission.host_code.empty() && !user.own && !allow_host_code_) {
    return Error(Code::kPermissionDenied,
                 "{} is host code, which the daemon takes only from its own user on its Unix "
                 "socket, unless source.allow_host_code is set",
                 submission.host_code);
  }
  for (const v1::Compiler compiler : submission.compilers) {
    if (kernels::ProgramName(compiler).empty()) continue;
    if (compiler != v1::COMPILER_NVCC) HONE_RETURN_IF_ERROR(may_compile());
    HONE_ASSIGN_OR_RETURN(entry.versions[kernels::ProgramName(compiler)],
                          VersionOf(code, compiler));
  }
  const std::lock_guard lock(mutex_);
  entries_.Put(user.Scoped(code.checksum), entry, serialised.size() + kParsedBytes);
  return code.checksum;
}

StatusOr<Definitions::Entry> Definitions::Find(const std::string& id, const User& user) const {
  const std::lock_guard lock(mutex_);
  if (const Entry* entry = entries_.Find(user.Scoped(id))) return *entry;
  return Error(Code::kNotFound,
               "the daemon does not have the definition {:.64}; send it with Define", id);
}

StatusOr<std::string> Definitions::VersionOf(const FamilyCode& code, v1::Compiler compiler) {
  std::unique_lock lock(mutex_);
  if (versions_.contains(compiler)) return versions_.at(compiler);
  lock.unlock();
  worker::Request request;
  request.mutable_identify()->set_compiler(compiler);
  HONE_ASSIGN_OR_RETURN(
      const worker::Reply reply,
      resources_.workers.Call(RoleFor(code, kCompilingRole), request, resources_.compile_timeout));
  lock.lock();
  return versions_[compiler] = reply.version();
}

}  // namespace hone::server
