// PostgreSQL decides everything: which verdict prevails, by an order on rows, and who tunes, by an
// advisory lock that ends with its session.
#include "storage/shared/postgres_session.h"
#include "storage/shared/tier.h"
#include "tuning/family/offer.h"
#include "tuning/verdict/verdict.h"

namespace hone::storage {
namespace {

// Nodes that start together take turns, since IF NOT EXISTS is not safe against a race. A later
// format gets tables of other names.
constexpr const char* kSharedSchema = R"sql(
DO $$ BEGIN
  PERFORM pg_advisory_xact_lock(1215262309, 0);
  IF to_regclass('hone_verdicts') IS NULL THEN
    CREATE TABLE hone_verdicts (
      key text NOT NULL,
      precedence text COLLATE "C" NOT NULL,
      device text NOT NULL,
      problem text NOT NULL,
      node text NOT NULL,
      published timestamptz NOT NULL DEFAULT clock_timestamp(),
      entry bytea NOT NULL,
      checksum text NOT NULL,
      PRIMARY KEY (key, precedence));
    CREATE INDEX ON hone_verdicts (published);
    CREATE TABLE hone_modules (hash text PRIMARY KEY, image bytea NOT NULL);
  END IF;
  IF to_regclass('hone_jobs') IS NULL THEN
    CREATE TABLE hone_jobs (job text PRIMARY KEY, kept timestamptz NOT NULL);
    CREATE TABLE hone_agreements (
      job text REFERENCES hone_jobs ON DELETE CASCADE,
      name text,
      value bytea NOT NULL,
      PRIMARY KEY (job, name));
  END IF;
END $$)sql";

std::string SilenceText() { return fmt::format("{}s", Tier::kLeaseSilence.count()); }

class PostgresTier final : public Tier {
 public:
  explicit PostgresTier(PostgresSession session) : session_(std::move(session)) {}

  // A row can be committed a while after its time was taken, so readings overlap.
  StatusOr<std::vector<VerdictRef>> Changes() override {
    HONE_ASSIGN_OR_RETURN(const auto next, session_.Run("SELECT (now() - interval '30s')::text"));
    HONE_ASSIGN_OR_RETURN(
        const auto rows,
        session_.Run("SELECT key, device, max(precedence) FROM hone_verdicts "
                     "WHERE published > $1::text::timestamptz GROUP BY key, device",
                     {since_}));
    since_ = next.at(0).at(0);
    std::vector<VerdictRef> refs;
    refs.reserve(rows.size());
    for (const auto& row : rows) refs.push_back({row[0], row[1], row[2]});
    return refs;
  }

  StatusOr<std::optional<Parcel>> Fetch(const std::string& key) override {
    HONE_ASSIGN_OR_RETURN(const auto rows,
                          session_.Run("SELECT entry, checksum, precedence FROM hone_verdicts "
                                       "WHERE key = $1 ORDER BY precedence DESC LIMIT 1",
                                       {key}));
    if (rows.empty()) return std::nullopt;
    const std::vector<std::string>& row = rows.front();
    Parcel parcel;
    if (Hash(row[0]) != row[1] || !parcel.entry.ParseFromString(row[0]) ||
        !CheckVerdict(parcel.entry.verdict()).ok() || parcel.entry.verdict().key().id() != key ||
        Precedence(parcel.entry.verdict()) != row[2]) {
      HONE_RETURN_IF_ERROR(session_
                               .Run("UPDATE hone_verdicts SET key = key || ' damaged ' || now() "
                                    "WHERE key = $1 AND precedence = $2",
                                    {key, row[2]})
                               .status());
      return Error(Code::kDataLoss, "PostgreSQL's row for {} is damaged, and is set aside", key);
    }
    // A module that is missing or damaged can be compiled again.
    for (const auto& [recipe, hash] : parcel.entry.finished().recipes()) {
      HONE_ASSIGN_OR_RETURN(auto images,
                            session_.Run("SELECT image FROM hone_modules WHERE hash = $1", {hash}));
      if (!images.empty() && Hash(images[0][0]) == hash)
        parcel.images[hash] = std::move(images[0][0]);
    }
    return parcel;
  }

  Status Publish(const Parcel& parcel) override {
    for (const auto& [hash, image] : parcel.images) {
      HONE_RETURN_IF_ERROR(
          session_
              .Run("INSERT INTO hone_modules VALUES ($1, $2) ON CONFLICT DO NOTHING", {hash, image})
              .status());
    }
    const v1::Verdict& verdict = parcel.entry.verdict();
    const VerdictRef ref = RefOf(verdict);
    const std::string entry = parcel.entry.SerializeAsString();
    return session_
        .Run(
            "INSERT INTO hone_verdicts VALUES ($1, $2, $3, $4, $5, DEFAULT, $6, $7) "
            "ON CONFLICT DO NOTHING",
            {ref.key, ref.precedence, ref.device, Printable(verdict.label()),
             Printable(verdict.origin().node()), entry, Hash(entry)})
        .status();
  }

  StatusOr<bool> Lease(const std::string& key) override {
    HONE_ASSIGN_OR_RETURN(
        const auto rows,
        session_.Run("SELECT pg_try_advisory_lock(hashtextextended($1, 0))::text", {key}));
    return rows.at(0).at(0) == "true";
  }

  Status Release(const std::string& key) override {
    return session_.Run("SELECT pg_advisory_unlock(hashtextextended($1, 0))", {key}).status();
  }

  StatusOr<std::string> Agree(const std::string& job, const std::string& name,
                              const std::string& proposal) override {
    HONE_RETURN_IF_ERROR(KeepJob(job));
    if (!proposal.empty()) {
      HONE_RETURN_IF_ERROR(
          session_
              .Run("INSERT INTO hone_agreements VALUES ($1, $2, $3) ON CONFLICT DO NOTHING",
                   {job, name, proposal})
              .status());
    }
    HONE_ASSIGN_OR_RETURN(
        const auto rows,
        session_.Run("SELECT value FROM hone_agreements WHERE job = $1 AND name = $2",
                     {job, name}));
    return rows.empty() ? "" : rows[0][0];
  }

  Status KeepJob(const std::string& job) override {
    HONE_RETURN_IF_ERROR(
        session_
            .Run("DELETE FROM hone_jobs WHERE kept < now() - $1::text::interval", {SilenceText()})
            .status());
    return session_
        .Run(
            "INSERT INTO hone_jobs VALUES ($1, now()) ON CONFLICT (job) DO UPDATE SET kept = now()",
            {job})
        .status();
  }

 private:
  PostgresSession session_;
  std::string since_ = "-infinity";
};

}  // namespace

StatusOr<std::unique_ptr<Tier>> OpenPostgresTier(const std::string& target) {
  HONE_ASSIGN_OR_RETURN(PostgresSession session, PostgresSession::Open(target));
  HONE_RETURN_IF_ERROR(
      session.Run("SELECT set_config('idle_session_timeout', $1, false)", {SilenceText()})
          .status());
  HONE_RETURN_IF_ERROR(session.Run(kSharedSchema).status());
  return std::make_unique<PostgresTier>(std::move(session));
}

}  // namespace hone::storage
