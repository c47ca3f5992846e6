// An artifact is a row, and its content is rows of a piece each, so that none is ever held whole.
#include "storage/artifact_store.h"
#include "storage/shared/postgres_session.h"
#include "tuning/family/offer.h"

namespace hone::storage {
namespace {

constexpr const char* kArtifactSchema = R"sql(
DO $$ BEGIN
  PERFORM pg_advisory_xact_lock(1215262309, 0);
  IF to_regclass('hone_artifacts') IS NULL THEN
    CREATE TABLE hone_artifacts (
      id text PRIMARY KEY,
      label text NOT NULL,
      published timestamptz NOT NULL DEFAULT clock_timestamp(),
      record bytea NOT NULL);
    CREATE TABLE hone_contents (hash text, start bigint, data bytea NOT NULL, PRIMARY KEY (hash, start));
  END IF;
END $$)sql";

class PostgresArtifactStore final : public ArtifactStore {
 public:
  explicit PostgresArtifactStore(PostgresSession session) : session_(std::move(session)) {}

  StatusOr<std::optional<v1::Artifact>> Find(const std::string& id) override {
    HONE_ASSIGN_OR_RETURN(const auto rows,
                          session_.Run("SELECT record FROM hone_artifacts WHERE id = $1", {id}));
    return rows.empty() ? std::nullopt : Unsealed(rows[0][0], id);
  }

  Status Read(const v1::Artifact& artifact, const Sink& sink) override {
    const Status status = CopyChecked(
        artifact, std::bind_front(&PostgresArtifactStore::ReadPieces, this, artifact), sink);
    if (!absl::IsDataLoss(status)) return status;
    HONE_RETURN_IF_ERROR(Do("DELETE FROM hone_artifacts WHERE id = $1", {IdOf(artifact)}));
    HONE_RETURN_IF_ERROR(Do("DELETE FROM hone_contents WHERE hash = $1", {artifact.hash()}));
    return status;
  }

  Status Write(const v1::Artifact& artifact, const Content& content) override {
    HONE_RETURN_IF_ERROR(Do("BEGIN"));
    const Status status = WriteRows(artifact, content);
    HONE_RETURN_IF_ERROR(Do(status.ok() ? "COMMIT" : "ROLLBACK"));
    return status;
  }

 private:
  Status Do(const char* sql, const std::vector<std::string_view>& parameters = {}) {
    return session_.Run(sql, parameters).status();
  }

  Status ReadPieces(const v1::Artifact& artifact, const Sink& sink) {
    for (int64_t start = 0; start < artifact.bytes();) {
      HONE_ASSIGN_OR_RETURN(
          const auto rows,
          session_.Run(
              "SELECT data FROM hone_contents WHERE hash = $1 AND start = $2::text::bigint",
              {artifact.hash(), std::to_string(start)}));
      if (rows.empty() || rows[0][0].empty()) break;
      HONE_RETURN_IF_ERROR(sink(rows[0][0]));
      start += std::ssize(rows[0][0]);
    }
    return OkStatus();
  }

  Status WriteRows(const v1::Artifact& artifact, const Content& content) {
    int64_t start = 0;
    HONE_RETURN_IF_ERROR(CopyChecked(artifact, content, [&](std::string_view piece) {
      return Do(
          "INSERT INTO hone_contents VALUES ($1, $2::text::bigint, $3) ON CONFLICT DO NOTHING",
          {artifact.hash(), std::to_string(std::exchange(start, start + std::ssize(piece))),
           piece});
    }));
    return Do(
        "INSERT INTO hone_artifacts VALUES ($1, $2, DEFAULT, $3) "
        "ON CONFLICT (id) DO UPDATE SET record = $3, published = DEFAULT",
        {IdOf(artifact), Printable(artifact.label()), Sealed(artifact)});
  }

  PostgresSession session_;
};

}  // namespace

StatusOr<std::unique_ptr<ArtifactStore>> OpenPostgresArtifactStore(const std::string& target) {
  HONE_ASSIGN_OR_RETURN(PostgresSession session, PostgresSession::Open(target));
  HONE_RETURN_IF_ERROR(session.Run(kArtifactSchema).status());
  return std::make_unique<PostgresArtifactStore>(std::move(session));
}

}  // namespace hone::storage
