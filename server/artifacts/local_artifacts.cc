#include "server/artifacts/local_artifacts.h"

#include "base/private_files.h"

namespace hone::server {

LocalArtifacts::LocalArtifacts(const storage::Store& store, int64_t cap_bytes)
    : store_(store),
      cap_bytes_(cap_bytes),
      folder_(store.path().empty() ? "" : store.path().string() + ".artifacts"),
      files_(folder_) {}

StatusOr<std::optional<v1::Artifact>> LocalArtifacts::Find(const std::string& id) {
  return has_folder() ? files_.Find(id) : std::nullopt;
}

Status LocalArtifacts::Read(const v1::Artifact& artifact, const Sink& sink) {
  return files_.Read(artifact, sink);
}

Status LocalArtifacts::Write(const v1::Artifact& artifact, const Content& content) {
  if (!has_folder())
    return absl::FailedPreconditionError("compiled results need a disk, and the cache is disabled");
  const int64_t room = cap_bytes_ - store_.bytes();
  if (artifact.bytes() > room)
    return Error(Code::kResourceExhausted, "{} bytes do not fit in cache.max_mib",
                 artifact.bytes());
  if (usage().bytes + artifact.bytes() > room)
    Trim((room - artifact.bytes()) / 10 * 9);  // Each trim reads every key.

  HONE_RETURN_IF_ERROR(CreatePrivateFolder(folder_));
  const std::shared_lock lock(trimming_);
  HONE_ASSIGN_OR_RETURN(const std::optional<v1::Artifact> before, files_.Find(IdOf(artifact)));
  HONE_RETURN_IF_ERROR(files_.Write(artifact, content));
  if (!before) ++artifacts_;
  if (!before || before->hash() != artifact.hash()) bytes_ += artifact.bytes();
  return OkStatus();
}

std::vector<v1::Artifact> LocalArtifacts::List() {
  return has_folder() ? files_.List() : std::vector<v1::Artifact>();
}

storage::FolderArtifactStore::Usage LocalArtifacts::usage() {
  if (has_folder()) std::call_once(counted_, [&] { Trim(cap_bytes_ - store_.bytes()); });
  return {artifacts_, bytes_};
}

void LocalArtifacts::Trim(int64_t most_bytes) {
  const std::lock_guard lock(trimming_);
  const storage::FolderArtifactStore::Usage left = files_.Trim(most_bytes);
  artifacts_ = left.artifacts;
  bytes_ = left.bytes;
}

}  // namespace hone::server
