#pragma once

#include <cstdint>
#include <functional>
#include <initializer_list>
#include <map>
#include <memory>
#include <string>
#include <string_view>
#include <variant>

#include "base/status.h"

struct sqlite3;
struct sqlite3_stmt;

namespace hone::storage {

struct Blob {
  std::string_view bytes;
};
using SqlValue = std::variant<std::nullptr_t, int64_t, double, std::string_view, Blob>;

// One row of a result. Views are valid until the callback that got the row returns.
class Row {
 public:
  explicit Row(sqlite3_stmt* statement) : statement_(statement) {}

  int64_t Integer(int column) const;
  double Real(int column) const;
  std::string_view Bytes(int column) const;  // Text or a blob.

 private:
  sqlite3_stmt* statement_;
};

// A SQLite connection. Not thread-safe.
//
// Errors are kDataLoss for a damaged file, kUnavailable while another program holds the lock,
// kInvalidArgument for SQL that does not fit the file, and otherwise kFailedPrecondition.
class Database {
 public:
  enum class Mode { kWrite, kRead, kImmutable };

  static StatusOr<Database> Open(const std::string& path, Mode mode);

  // Runs one statement, and calls `on_row` for each row of its result. That may run others.
  // Statements stay prepared, so values belong in the parameters.
  Status Run(std::string_view sql, std::initializer_list<SqlValue> parameters = {},
             const std::function<void(const Row&)>& on_row = {});

  // The first column of the last row, as text; empty if there is no row.
  StatusOr<std::string> Value(std::string_view sql,
                              std::initializer_list<SqlValue> parameters = {});

  // Runs any number of statements.
  Status Script(const std::string& sql);

  // Commits all that `body` does, or none of it.
  Status Transaction(const std::function<Status()>& body);

  bool read_only() const;
  bool moved() const;  // Whether its path no longer leads to the file that is open.

 private:
  struct Close {
    void operator()(sqlite3* connection) const;
    void operator()(sqlite3_stmt* statement) const;
  };

  Status Check(int result) const;

  std::unique_ptr<sqlite3, Close> connection_;
  std::map<std::string, std::unique_ptr<sqlite3_stmt, Close>, std::less<>> prepared_;  // By text.
};

}  // namespace hone::storage
