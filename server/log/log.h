#pragma once

#include <memory>
#include <string>

#include "config/config.h"
#include "hone/v1/messages.pb.h"

namespace spdlog {
class logger;
}

namespace hone::server {

// The daemon's own log, which goes to standard error, and the tuning log. Thread-safe.
class Log {
 public:
  // Fails if the tuning log's file cannot be opened.
  static StatusOr<Log> Open(const Config& config);

  void Info(const std::string& message) const;
  void Warn(const std::string& message) const;

  void Round(const std::string& label, const v1::Progress& progress) const;
  void Tuned(const v1::Verdict& verdict) const;
  void Failed(const std::string& label, const Status& status) const;

 private:
  std::shared_ptr<spdlog::logger> daemon_;
  std::shared_ptr<spdlog::logger> tuning_;
};

}  // namespace hone::server
