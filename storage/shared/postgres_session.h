#pragma once

#include <memory>
#include <string>
#include <vector>

#include "base/status.h"

struct pg_conn;

namespace hone::storage {

// A connection to PostgreSQL on which nothing waits for long. libpq is loaded at run time, because
// it brings twenty libraries that every worker would load too. Not thread-safe.
class PostgresSession {
 public:
  using Rows = std::vector<std::vector<std::string>>;

  static StatusOr<PostgresSession> Open(const std::string& target);

  // Runs one statement. Parameters and results are in the binary format, which for text and bytea
  // is their bytes.
  StatusOr<Rows> Run(const char* sql, const std::vector<std::string_view>& parameters = {});

 private:
  struct Finish {
    void operator()(pg_conn* connection) const;
  };

  Status Failure() const;
  Status Await(int16_t events) const;

  std::unique_ptr<pg_conn, Finish> connection_;
};

}  // namespace hone::storage
