// Where artifacts are kept: beside a store, in a fleet's folder, or in its database.
#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "tuning/verdict/artifact.h"

namespace hone::storage {

// Keeps artifacts by id. Equal contents are kept once. A damaged one is removed when it is found.
class ArtifactStore {
 public:
  virtual ~ArtifactStore() = default;

  // `id` is an IdOf.
  virtual StatusOr<std::optional<v1::Artifact>> Find(const std::string& id) = 0;

  // Damage shows only at the end, as kDataLoss.
  virtual Status Read(const v1::Artifact& artifact, const Sink& sink) = 0;

  // Replaces the artifact of its id, if the content is what it says.
  virtual Status Write(const v1::Artifact& artifact, const Content& content) = 0;
};

// A file keys/ID for each artifact, and contents/HASH. Each is renamed into place, so any number of
// threads and machines can use one folder.
class FolderArtifactStore final : public ArtifactStore {
 public:
  explicit FolderArtifactStore(std::filesystem::path folder) : folder_(std::move(folder)) {}

  StatusOr<std::optional<v1::Artifact>> Find(const std::string& id) override;
  Status Read(const v1::Artifact& artifact, const Sink& sink) override;
  Status Write(const v1::Artifact& artifact, const Content& content) override;

  void Touch(const std::string& id) const;  // It has been used.
  std::vector<v1::Artifact> List();         // The one that was used last comes first.

  struct Usage {
    int64_t artifacts = 0;
    int64_t bytes = 0;
  };

  // Keeps those that were used last, up to so many bytes, and removes all else. No Write may run
  // meanwhile.
  Usage Trim(int64_t most_bytes);

 private:
  std::filesystem::path KeyFile(const std::string& id) const { return folder_ / "keys" / id; }
  std::filesystem::path ContentFile(const v1::Artifact& artifact) const {
    return folder_ / "contents" / artifact.hash();
  }

  const std::filesystem::path folder_;
};

// `target` is libpq's connection string or URI. Not thread-safe. After any failure but kDataLoss,
// open another.
StatusOr<std::unique_ptr<ArtifactStore>> OpenPostgresArtifactStore(const std::string& target);

// An artifact's description as a store holds it, behind a checksum. None if that is damaged.
std::string Sealed(const v1::Artifact& artifact);
std::optional<v1::Artifact> Unsealed(std::string_view bytes, const std::string& id);

}  // namespace hone::storage
