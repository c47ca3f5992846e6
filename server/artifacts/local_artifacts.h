#pragma once

#include <atomic>
#include <shared_mutex>

#include "storage/artifact_store.h"
#include "storage/store.h"

namespace hone::server {

// This node's artifacts, in a folder beside the store. They have the room that the store leaves of
// its cap, and those that were used longest ago go first. None is held in memory. Thread-safe.
class LocalArtifacts final : public storage::ArtifactStore {
 public:
  // `store` must outlive it. If that has no file, nothing can be written.
  LocalArtifacts(const storage::Store& store, int64_t cap_bytes);

  bool has_folder() const { return !folder_.empty(); }

  StatusOr<std::optional<v1::Artifact>> Find(const std::string& id) override;
  Status Read(const v1::Artifact& artifact, const Sink& sink) override;
  Status Write(const v1::Artifact& artifact, const Content& content) override;

  void Touch(const std::string& id) const { files_.Touch(id); }
  std::vector<v1::Artifact> List();

  // Its first call reads the folder. The bytes may be too many until the next eviction.
  storage::FolderArtifactStore::Usage usage();

 private:
  void Trim(int64_t most_bytes);

  const storage::Store& store_;
  const int64_t cap_bytes_;
  const std::filesystem::path folder_;
  storage::FolderArtifactStore files_;
  std::once_flag counted_;
  std::shared_mutex trimming_;  // Writers share it.
  std::atomic<int64_t> artifacts_ = 0;
  std::atomic<int64_t> bytes_ = 0;
};

}  // namespace hone::server
