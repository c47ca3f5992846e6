#include "storage/database.h"

#include <absl/cleanup/cleanup.h>
#include <absl/strings/str_replace.h>
#include <sqlite3.h>

#include <tuple>

namespace hone::storage {
namespace {

// Rides out another program's brief lock. Longer ones are for the caller to retry.
constexpr int kBusyMilliseconds = 50;

struct Binder {
  sqlite3_stmt* statement;
  int index;

  int operator()(std::nullptr_t) const { return sqlite3_bind_null(statement, index); }
  int operator()(int64_t value) const { return sqlite3_bind_int64(statement, index, value); }
  int operator()(double value) const { return sqlite3_bind_double(statement, index, value); }
  int operator()(std::string_view text) const {
    return sqlite3_bind_text64(statement, index, text.data(), text.size(), SQLITE_STATIC,
                               SQLITE_UTF8);
  }
  int operator()(Blob blob) const {
    return sqlite3_bind_blob64(statement, index, blob.bytes.data(), blob.bytes.size(),
                               SQLITE_STATIC);
  }
};

}  // namespace

int64_t Row::Integer(int column) const { return sqlite3_column_int64(statement_, column); }

double Row::Real(int column) const { return sqlite3_column_double(statement_, column); }

std::string_view Row::Bytes(int column) const {
  const auto* const data = static_cast<const char*>(sqlite3_column_blob(statement_, column));
  return {data, static_cast<size_t>(sqlite3_column_bytes(statement_, column))};
}

void Database::Close::operator()(sqlite3* connection) const { sqlite3_close_v2(connection); }
void Database::Close::operator()(sqlite3_stmt* statement) const { sqlite3_finalize(statement); }

StatusOr<Database> Database::Open(const std::string& path, Mode mode) {
  const std::string uri =
      "file:" + absl::StrReplaceAll(path, {{"%", "%25"}, {"?", "%3f"}, {"#", "%23"}}) +
      (mode == Mode::kImmutable ? "?immutable=1" : "");
  const int access =
      mode == Mode::kWrite ? SQLITE_OPEN_READWRITE | SQLITE_OPEN_CREATE : SQLITE_OPEN_READONLY;
  sqlite3* connection = nullptr;
  const int result = sqlite3_open_v2(uri.c_str(), &connection, access | SQLITE_OPEN_URI, nullptr);
  Database database;
  database.connection_.reset(connection);
  HONE_RETURN_IF_ERROR(database.Check(result));
  sqlite3_busy_timeout(connection, kBusyMilliseconds);
  return database;
}

Status Database::Run(std::string_view sql, std::initializer_list<SqlValue> parameters,
                     const std::function<void(const Row&)>& on_row) {
  auto known = prepared_.find(sql);
  if (known == prepared_.end()) {
    sqlite3_stmt* fresh = nullptr;
    HONE_RETURN_IF_ERROR(Check(sqlite3_prepare_v2(connection_.get(), sql.data(),
                                                  static_cast<int>(sql.size()), &fresh, nullptr)));
    known = prepared_.emplace(sql, fresh).first;
  }
  sqlite3_stmt* const statement = known->second.get();
  const absl::Cleanup reset = [statement] { sqlite3_reset(statement); };
  int index = 0;
  for (const SqlValue& parameter : parameters) {
    HONE_RETURN_IF_ERROR(Check(std::visit(Binder{statement, ++index}, parameter)));
  }
  int result = sqlite3_step(statement);
  for (; result == SQLITE_ROW; result = sqlite3_step(statement)) {
    if (on_row) on_row(Row(statement));
  }
  return Check(result);
}

StatusOr<std::string> Database::Value(std::string_view sql,
                                      std::initializer_list<SqlValue> parameters) {
  std::string value;
  HONE_RETURN_IF_ERROR(Run(sql, parameters, [&](const Row& row) { value = row.Bytes(0); }));
  return value;
}

Status Database::Script(const std::string& sql) {
  return Check(sqlite3_exec(connection_.get(), sql.c_str(), nullptr, nullptr, nullptr));
}

Status Database::Transaction(const std::function<Status()>& body) {
  HONE_RETURN_IF_ERROR(Run("BEGIN IMMEDIATE"));
  Status status = body();
  if (status.ok()) status = Run("COMMIT");
  if (!status.ok()) std::ignore = Run("ROLLBACK");  // Some errors have rolled back already.
  return status;
}

bool Database::read_only() const { return sqlite3_db_readonly(connection_.get(), "main") == 1; }

bool Database::moved() const {
  int moved = 0;
  sqlite3_file_control(connection_.get(), "main", SQLITE_FCNTL_HAS_MOVED, &moved);
  return moved != 0;
}

Status Database::Check(int result) const {
  const int cause = errno;
  const auto error = [&](Code code) { return Status(code, sqlite3_errmsg(connection_.get())); };
  switch (result) {
    case SQLITE_OK:
    case SQLITE_DONE: return OkStatus();
    case SQLITE_CORRUPT:
    case SQLITE_NOTADB: return error(Code::kDataLoss);
    case SQLITE_BUSY:
    case SQLITE_LOCKED: return error(Code::kUnavailable);
    case SQLITE_ERROR: return error(Code::kInvalidArgument);
    case SQLITE_IOERR:
      // SQLite's own message is the same for a quota, a limit on file sizes and a dying disk.
      errno = sqlite3_system_errno(connection_.get()) != 0 ? sqlite3_system_errno(connection_.get())
                                                           : cause;
      return SystemError("{}", sqlite3_errmsg(connection_.get()));
    default: return error(Code::kFailedPrecondition);
  }
}

}  // namespace hone::storage
