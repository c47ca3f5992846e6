#pragma once

#include <csignal>
#include <functional>
#include <optional>

#include "base/file_lock.h"
#include "client/cpp/client.h"
#include "tests/support/scratch.h"

namespace hone::test {

// A real daemon on a store and a socket of its own. It serves the faulty family too.
class Daemon {
 public:
  // Each setting is "section.key=value".
  explicit Daemon(std::vector<std::string> settings = {});
  ~Daemon();

  void Start();
  int Stop(int signal = SIGTERM);  // Returns waitpid's status.
  void Restart();
  void Restart(std::vector<std::string> settings);

  // What the daemon's monitor sees of the CPU: any of "busy", "throttled", "exclusive" and "full".
  void SetCard(const std::string& words) const;

  const Config& config() const { return config_; }
  const Scratch& folder() const { return folder_; }
  const Connection* operator->() const { return &connection_; }
  std::string Log() const;

  // A problem is written as in a workload file.
  StatusOr<v1::Answer> Tune(const std::string& problem,
                            v1::DeviceKind kind = v1::DEVICE_KIND_CPU) const;
  StatusOr<v1::Answer> Resolve(const std::string& problem, v1::OnMiss on_miss,
                               const std::string& job = "") const;
  v1::ExplainResponse Explain(const std::string& problem,
                              v1::DeviceKind kind = v1::DEVICE_KIND_CPU) const;
  v1::GetStatsResponse Stats() const { return Value(connection_.GetStats()); }

  // What became of the problem's strategy of this name, as OutcomeText gives it.
  std::string Outcome(const std::string& problem, const std::string& strategy,
                      v1::DeviceKind kind = v1::DEVICE_KIND_CPU) const;

 private:
  Scratch folder_;
  std::vector<std::string> settings_;
  Config config_;
  Connection connection_;
  pid_t pid_ = 0;
};

// A problem whose tune cannot end until the gate is opened.
class Gate {
 public:
  explicit Gate(const Daemon& daemon, const std::string& name = "gate")
      : path_(daemon.folder() / name), lock_(Value(FileLock::Try(path_, ""))) {}

  std::string problem() const {
    return fmt::format("twice n=8 candidates=slow,gated file={}", path_.string());
  }
  void Open() { lock_.reset(); }

 private:
  std::filesystem::path path_;
  std::optional<FileLock> lock_;
};

v1::TuneRequest RequestOf(const std::string& problem, v1::DeviceKind kind = v1::DEVICE_KIND_CPU);
v1::Query QueryOf(const std::string& problem, v1::DeviceKind kind = v1::DEVICE_KIND_CPU);

// A program that was built beside the running one.
std::filesystem::path ProgramPath(const std::string& name);

// Waits for something that gives no signal. False if it has not happened after a minute.
bool Eventually(const std::function<bool()>& happened);

}  // namespace hone::test
