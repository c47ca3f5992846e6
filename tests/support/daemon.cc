#include "tests/support/daemon.h"

#include <fcntl.h>

#include <thread>

#include "base/files.h"
#include "base/unix_socket.h"
#include "client/formats/workload.h"
#include "tuning/measure/trial.h"

namespace hone::test {
namespace {

Config ConfigIn(const Scratch& folder) {
  REQUIRE_OK(WriteFile(folder / "hone.toml",
                       {"cache.location = 'store.db'\nserver.address = 'unix:socket'\n"}));
  return Value(LoadConfig(
      {.file = "hone.toml", .settings = {}, .variables = {}, .directory = folder.path()}));
}

}  // namespace

Daemon::Daemon(std::vector<std::string> settings)
    : settings_(std::move(settings)),
      config_(ConfigIn(folder_)),
      connection_(Value(Connection::Open(config_))) {
  Start();
}

Daemon::~Daemon() {
  if (pid_ != 0) Stop();
}

void Daemon::Start() {
  const UniqueFd log(
      open((folder_ / "log").c_str(), O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0600));
  Command command{.program = ProgramPath("faulty_honed"),
                  .arguments = {"honed", "--config", config_.file},
                  .descriptors = {-1, log.get(), log.get()}};
  std::erase_if(command.variables,
                [](const auto& variable) { return variable.first.starts_with("HONE_"); });
  command.variables["FAULTY_FOLDER"] = folder_.path();
  for (const std::string& setting : settings_)
    command.arguments.insert(command.arguments.end(), {"--set", setting});
  pid_ = Value(Spawn(command));
  const bool ready =
      Eventually([&] { return IsListening(folder_ / "socket") && connection_.GetStats().ok(); });
  INFO(Log());
  REQUIRE(ready);
}

int Daemon::Stop(int signal) {
  kill(pid_, signal);
  return Reap(std::exchange(pid_, 0));
}

void Daemon::Restart() {
  REQUIRE(Stop() == 0);
  Start();
}

void Daemon::Restart(std::vector<std::string> settings) {
  settings_ = std::move(settings);
  Restart();
}

void Daemon::SetCard(const std::string& words) const {
  REQUIRE_OK(WriteFile(folder_ / "card", {words}));
}

std::string Daemon::Log() const { return Value(ReadFile(folder_ / "log")); }

StatusOr<v1::Answer> Daemon::Tune(const std::string& problem, v1::DeviceKind kind) const {
  return connection_.Tune(RequestOf(problem, kind));
}

StatusOr<v1::Answer> Daemon::Resolve(const std::string& problem, v1::OnMiss on_miss,
                                     const std::string& job) const {
  v1::ResolveRequest request;
  *request.mutable_query() = QueryOf(problem);
  request.mutable_query()->set_job(job);
  request.set_on_miss(on_miss);
  return connection_.Resolve(request);
}

v1::ExplainResponse Daemon::Explain(const std::string& problem, v1::DeviceKind kind) const {
  return Value(connection_.Explain(QueryOf(problem, kind)));
}

std::string Daemon::Outcome(const std::string& problem, const std::string& strategy,
                            v1::DeviceKind kind) const {
  const v1::ExplainResponse explained = Explain(problem, kind);
  for (const v1::Trial& trial : explained.trials()) {
    if (trial.strategy().name() == strategy) return OutcomeText(trial);
  }
  return "not tried";
}

v1::TuneRequest RequestOf(const std::string& problem, v1::DeviceKind kind) {
  v1::TuneRequest request;
  *request.mutable_query() = QueryOf(problem, kind);
  return request;
}

v1::Query QueryOf(const std::string& problem, v1::DeviceKind kind) {
  v1::Query query;
  *query.mutable_problem() = ParseProblem(problem).value();
  query.mutable_device()->set_kind(kind);
  return query;
}

std::filesystem::path ProgramPath(const std::string& name) {
  return std::filesystem::read_symlink("/proc/self/exe").replace_filename(name);
}

bool Eventually(const std::function<bool()>& happened) {
  for (const auto end = Clock::now() + std::chrono::minutes(1); Clock::now() < end;) {
    if (happened()) return true;
    std::this_thread::sleep_for(std::chrono::milliseconds(5));
  }
  return false;
}

}  // namespace hone::test
