#include "server/log/log.h"

#include <spdlog/logger.h>
#include <spdlog/pattern_formatter.h>
#include <spdlog/sinks/basic_file_sink.h>
#include <spdlog/sinks/stdout_sinks.h>

#include <nlohmann/json.hpp>

#include "base/private_files.h"
#include "tuning/measure/trial.h"
#include "tuning/problem/names.h"
#include "tuning/problem/text.h"

namespace hone::server {
namespace {

StatusOr<spdlog::sink_ptr> SinkFor(const std::string& destination) {
  if (destination == "stderr") return std::make_shared<spdlog::sinks::stderr_sink_mt>();
  if (destination == "stdout") return std::make_shared<spdlog::sinks::stdout_sink_mt>();
  if (const Status made = CreatePrivateFile(destination); !made.ok())
    return BadInput("log.destination: {}", MessageOf(made));
  try {
    return std::make_shared<spdlog::sinks::basic_file_sink_mt>(destination);
  } catch (const spdlog::spdlog_ex& error) {
    return BadInput("log.destination: {}", error.what());
  }
}

// Writes a message so that nothing in it can pass for another entry, or steer a terminal.
class QuotedMessage final : public spdlog::custom_flag_formatter {
 public:
  explicit QuotedMessage(LogFormat format) : format_(format) {}

  void format(const spdlog::details::log_msg& entry, const std::tm&,
              spdlog::memory_buf_t& out) override {
    const std::string message(entry.payload.begin(), entry.payload.end());
    out.append(
        format_ == LogFormat::kJson
            ? nlohmann::json(message).dump(-1, ' ', true, nlohmann::json::error_handler_t::replace)
            : HarmlessLines(message, "    "));
  }

  std::unique_ptr<custom_flag_formatter> clone() const override {
    return std::make_unique<QuotedMessage>(format_);
  }

 private:
  LogFormat format_;
};

std::shared_ptr<spdlog::logger> NewLogger(const char* name, const spdlog::sink_ptr& sink,
                                          LogFormat format) {
  auto formatter = std::make_unique<spdlog::pattern_formatter>();
  formatter->add_flag<QuotedMessage>('*', format)
      .set_pattern(format == LogFormat::kJson
                       ? R"({"time":"%Y-%m-%dT%T.%e%z","log":"%n","level":"%l","message":%*})"
                       : "%Y-%m-%d %T.%e %n %l: %*");
  auto logger = std::make_shared<spdlog::logger>(name, sink);
  logger->set_formatter(std::move(formatter));
  logger->flush_on(spdlog::level::trace);
  return logger;
}

}  // namespace

StatusOr<Log> Log::Open(const Config& config) {
  const bool disabled = config.log_detail == LogDetail::kDisabled;
  HONE_ASSIGN_OR_RETURN(const spdlog::sink_ptr sink,
                        SinkFor(disabled ? "stderr" : config.log_destination));
  Log log;
  log.daemon_ = NewLogger("honed", *SinkFor("stderr"), config.log_format);
  log.tuning_ = NewLogger("tuning", sink, config.log_format);
  if (disabled) log.tuning_->set_level(spdlog::level::off);
  if (config.log_detail == LogDetail::kFull) log.tuning_->set_level(spdlog::level::debug);
  return log;
}

void Log::Info(const std::string& message) const { daemon_->info(message); }

void Log::Warn(const std::string& message) const { daemon_->warn(message); }

void Log::Round(const std::string& label, const v1::Progress& progress) const {
  for (const v1::Trial& trial : progress.trials()) {
    tuning_->debug("{}: {} trial of {}: {}", label, NameOf(progress.stage()),
                   StrategyText(trial.strategy()), OutcomeText(trial));
  }
}

void Log::Tuned(const v1::Verdict& verdict) const {
  const v1::Ranked& winner = verdict.ranking(0);
  tuning_->info("{} on {}: {} wins at {:.2f} us ({}); {} candidates in {:.2f} s, for {}",
                verdict.label(), verdict.key().environment().model(),
                StrategyText(winner.strategy()), winner.time_us(),
                verdict.default_time_us() > 0
                    ? fmt::format("the default takes {:.2f} us", verdict.default_time_us())
                    : "the default failed",
                verdict.trials(), verdict.tune_seconds(), verdict.requested_by());
}

void Log::Failed(const std::string& label, const Status& status) const {
  tuning_->warn("{}: no verdict: {}", label, MessageOf(status));
}

}  // namespace hone::server
