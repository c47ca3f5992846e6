#include "storage/artifact_store.h"

#include <fcntl.h>
#include <sys/stat.h>

#include <algorithm>
#include <map>
#include <ranges>
#include <set>

#include "base/hash.h"

namespace hone::storage {
namespace {

namespace fs = std::filesystem;

constexpr size_t kSealBytes = 32;

std::vector<fs::path> FilesIn(const fs::path& folder) {
  std::vector<fs::path> files;
  std::error_code error;
  for (fs::directory_iterator file(folder, error), end; file != end; file.increment(error))
    files.push_back(*file);
  return files;
}

}  // namespace

std::string Sealed(const v1::Artifact& artifact) {
  const std::string bytes = artifact.SerializeAsString();
  return Hash(bytes) + bytes;
}

std::optional<v1::Artifact> Unsealed(std::string_view bytes, const std::string& id) {
  const std::string body(bytes.substr(std::min(bytes.size(), kSealBytes)));
  v1::Artifact artifact;
  if (!bytes.starts_with(Hash(body)) || !artifact.ParseFromString(body) ||
      !CheckArtifact(artifact).ok() || IdOf(artifact) != id)
    return std::nullopt;
  return artifact;
}

StatusOr<std::optional<v1::Artifact>> FolderArtifactStore::Find(const std::string& id) {
  std::optional<v1::Artifact> artifact = Unsealed(ReadFile(KeyFile(id)).value_or(""), id);
  if (artifact && access(ContentFile(*artifact).c_str(), R_OK) != 0) return std::nullopt;
  return artifact;
}

Status FolderArtifactStore::Read(const v1::Artifact& artifact, const Sink& sink) {
  const fs::path file = ContentFile(artifact);
  const Status status = CopyChecked(artifact, std::bind_front(CopyFile, file), sink);
  if (absl::IsDataLoss(status)) unlink(file.c_str());
  return status;
}

Status FolderArtifactStore::Write(const v1::Artifact& artifact, const Content& content) {
  const fs::path key = KeyFile(IdOf(artifact));
  const fs::path file = ContentFile(artifact);
  for (const fs::path& inner : {key.parent_path(), file.parent_path()}) {
    std::error_code ignored;  // Writing then says what is wrong.
    fs::create_directories(inner, ignored);
  }
  HONE_RETURN_IF_ERROR(WriteFile(file, std::bind_front(CopyChecked, artifact, content)));
  return WriteFile(key, {Sealed(artifact)});
}

void FolderArtifactStore::Touch(const std::string& id) const {
  utimensat(AT_FDCWD, KeyFile(id).c_str(), nullptr, 0);
}

std::vector<v1::Artifact> FolderArtifactStore::List() {
  std::multimap<fs::file_time_type, v1::Artifact, std::greater<>> by_use;
  for (const fs::path& key : FilesIn(folder_ / "keys")) {
    std::error_code ignored;
    if (std::optional<v1::Artifact> artifact = Find(key.filename()).value_or(std::nullopt))
      by_use.emplace(fs::last_write_time(key, ignored), *std::move(artifact));
  }
  const auto artifacts = std::views::values(by_use);
  return {artifacts.begin(), artifacts.end()};
}

FolderArtifactStore::Usage FolderArtifactStore::Trim(int64_t most_bytes) {
  Usage usage;
  std::set<fs::path> kept;
  for (const v1::Artifact& artifact : List()) {
    const int64_t more = kept.contains(ContentFile(artifact)) ? 0 : artifact.bytes();
    if (usage.bytes + more > most_bytes) break;
    usage = {usage.artifacts + 1, usage.bytes + more};
    kept.insert({KeyFile(IdOf(artifact)), ContentFile(artifact)});
  }
  for (const char* inner : {"keys", "contents"}) {
    for (const fs::path& file : FilesIn(folder_ / inner)) {
      if (!kept.contains(file)) unlink(file.c_str());
    }
  }
  return usage;
}

}  // namespace hone::storage
