#include "storage/shared/postgres_session.h"

#include <absl/strings/ascii.h>
#include <libpq-fe.h>
#include <poll.h>

#include <array>

#include "base/shared_library.h"

namespace hone::storage {
namespace {

constexpr int kSilenceMs = 5000;

// clang-format off
#define HONE_LIBPQ_FUNCTIONS(X) \
  X(PQclear) X(PQconnectdbParams) X(PQconninfoFree) X(PQconninfoParse) X(PQconsumeInput) \
  X(PQerrorMessage) X(PQfinish) X(PQflush) X(PQgetlength) X(PQgetResult) X(PQgetvalue) X(PQisBusy) \
  X(PQnfields) X(PQntuples) X(PQresultStatus) X(PQsendQueryParams) X(PQsetnonblocking) \
  X(PQsetNoticeProcessor) X(PQsocket) X(PQstatus)
// clang-format on

struct Libpq {
  HONE_LIBPQ_FUNCTIONS(HONE_DECLARE_FUNCTION)
};

const StatusOr<Libpq>& Pq() {
  static const auto* const kTable = new StatusOr<Libpq>([]() -> StatusOr<Libpq> {
    HONE_ASSIGN_OR_RETURN(const SharedLibrary library, SharedLibrary::Open({"libpq.so.5"}));
    Libpq table;
    HONE_LIBPQ_FUNCTIONS(HONE_BIND_FUNCTION)
    return table;
  }());
  return *kTable;
}

PostgresSession::Rows RowsOf(const PGresult* result) {
  PostgresSession::Rows rows(Pq()->PQntuples(result));
  for (int row = 0; row < std::ssize(rows); ++row) {
    for (int column = 0; column < Pq()->PQnfields(result); ++column)
      rows[row].emplace_back(Pq()->PQgetvalue(result, row, column),
                             Pq()->PQgetlength(result, row, column));
  }
  return rows;
}

}  // namespace

void PostgresSession::Finish::operator()(pg_conn* connection) const { Pq()->PQfinish(connection); }

StatusOr<PostgresSession> PostgresSession::Open(const std::string& target) {
  HONE_RETURN_IF_ERROR(Pq().status());
  // libpq's own complaint would quote it.
  PQconninfoOption* const parsed = Pq()->PQconninfoParse(target.c_str(), nullptr);
  if (parsed == nullptr) return BadInput("fleet.postgres is not a connection string or URI");
  Pq()->PQconninfoFree(parsed);

  const std::array<const char*, 4> names = {"connect_timeout", "application_name", "dbname"};
  const std::array<const char*, 4> values = {"3", "honed", target.c_str()};
  PostgresSession session;
  session.connection_.reset(Pq()->PQconnectdbParams(names.data(), values.data(), 1));
  PGconn* const connection = session.connection_.get();
  if (Pq()->PQstatus(connection) != CONNECTION_OK || Pq()->PQsetnonblocking(connection, 1) != 0)
    return session.Failure();
  Pq()->PQsetNoticeProcessor(connection, [](void*, const char*) {}, nullptr);
  return session;
}

StatusOr<PostgresSession::Rows> PostgresSession::Run(
    const char* sql, const std::vector<std::string_view>& parameters) {
  PGconn* const connection = connection_.get();
  std::vector<const char*> values;
  std::vector<int> lengths;
  for (const std::string_view parameter : parameters) {
    values.push_back(parameter.empty() ? "" : parameter.data());
    lengths.push_back(static_cast<int>(parameter.size()));
  }
  const std::vector<int> binary(parameters.size(), 1);
  if (Pq()->PQsendQueryParams(connection, sql, static_cast<int>(values.size()), nullptr,
                              values.data(), lengths.data(), binary.data(), 1) == 0)
    return Failure();
  while (const int unsent = Pq()->PQflush(connection))
    HONE_RETURN_IF_ERROR(unsent < 0 ? Failure() : Await(POLLIN | POLLOUT));

  StatusOr<Rows> rows = Rows();
  while (true) {
    while (Pq()->PQisBusy(connection) != 0) HONE_RETURN_IF_ERROR(Await(POLLIN));
    const std::unique_ptr<PGresult, void (*)(PGresult*)> result(Pq()->PQgetResult(connection),
                                                                Pq()->PQclear);
    if (!result) return rows;
    const ExecStatusType outcome = Pq()->PQresultStatus(result.get());
    if (outcome != PGRES_COMMAND_OK && outcome != PGRES_TUPLES_OK) return Failure();
    rows = RowsOf(result.get());
  }
}

Status PostgresSession::Failure() const {
  std::string message = Pq()->PQerrorMessage(connection_.get());
  absl::RemoveExtraAsciiWhitespace(&message);
  return absl::UnavailableError("PostgreSQL: " + message);
}

Status PostgresSession::Await(int16_t events) const {
  pollfd entry{Pq()->PQsocket(connection_.get()), events, 0};
  if (poll(&entry, 1, kSilenceMs) == 0)
    return Error(Code::kUnavailable, "PostgreSQL has been silent for {} s", kSilenceMs / 1000);
  return Pq()->PQconsumeInput(connection_.get()) != 0 ? OkStatus() : Failure();
}

}  // namespace hone::storage
