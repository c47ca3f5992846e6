#include "client/cli/exec.h"

#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>

#include <array>
#include <csignal>

#include "base/shared_library.h"
#include "client/cpp/ledger.h"
#include "config/settings.h"

namespace hone::cli {
namespace {

namespace fs = std::filesystem;

constexpr std::array kPassedSignals = {SIGHUP,  SIGINT,  SIGQUIT, SIGTERM,
                                       SIGUSR1, SIGUSR2, SIGALRM, SIGCONT};

// As in a shell.
constexpr int kCannotRun = 126;
constexpr int kNotFound = 127;

// The Python package's folder with sitecustomize.py: in a wheel, beside the programs, or in a
// build.
std::optional<fs::path> BootFolder() {
  for (const fs::path& own : OwnFolders()) {
    for (const char* way : {"_boot", "python/hone/_boot", "../python/hone/_boot"}) {
      if (fs::exists(own / way / "sitecustomize.py")) return (own / way).lexically_normal();
    }
  }
  return std::nullopt;
}

void Export(const std::string& name, const std::string& value) {
  setenv(name.c_str(), value.c_str(), 1);  // NOLINT(concurrency-mt-unsafe): there is one thread.
}

// The command may change its folder.
void ExportFlags(const ConfigSources& sources) {
  if (!sources.file.empty()) Export("HONE_CONFIG", fs::absolute(sources.file));
  for (const std::string& setting : sources.settings) {
    auto [name, value] =
        std::pair<std::string, std::string>(absl::StrSplit(setting, absl::MaxSplits('=', 1)));
    if (name == "client.bundle") value = fs::absolute(value);
    Export(std::string(VariableOfSetting(name)), value);
  }
}

// Empty if there is none to be had. Each process then keeps its own.
fs::path NewLedger() {
  std::error_code ignored;
  std::string folder = fs::absolute(fs::temp_directory_path(ignored) / "hone-exec-XXXXXX", ignored);
  return mkdtemp(folder.data()) == nullptr ? "" : folder;
}

[[noreturn]] void Become(std::vector<std::string> words, pid_t parent, const sigset_t& mask) {
  prctl(PR_SET_PDEATHSIG, SIGKILL);  // The one signal that cannot be passed on.
  if (getppid() != parent) _exit(kCannotRun);
  pthread_sigmask(SIG_SETMASK, &mask, nullptr);
  std::vector<char*> arguments;
  arguments.reserve(words.size() + 1);
  for (std::string& word : words) arguments.push_back(word.data());
  arguments.push_back(nullptr);
  execvp(arguments[0], arguments.data());
  const int status = errno == ENOENT ? kNotFound : kCannotRun;
  fmt::print(stderr, "hone: {}\n", MessageOf(SystemError("cannot run {}", words[0])));
  _exit(status);
}

// Returns waitpid's status. What a terminal sends reaches the command by itself.
int Supervise(const std::vector<std::string>& words) {
  sigset_t awaited;
  sigset_t before;
  sigemptyset(&awaited);
  sigaddset(&awaited, SIGCHLD);
  for (const int signal : kPassedSignals) sigaddset(&awaited, signal);
  std::ignore = std::signal(SIGCHLD, SIG_DFL);  // If it is ignored, no status is kept.
  pthread_sigmask(SIG_BLOCK, &awaited, &before);

  const pid_t parent = getpid();
  const pid_t child = fork();
  if (child == 0) Become(words, parent, before);
  int status = W_EXITCODE(kCannotRun, 0);
  if (child < 0) fmt::print(stderr, "hone: {}\n", MessageOf(SystemError("cannot fork")));
  for (siginfo_t sent{}; child > 0 && waitpid(child, &status, WNOHANG) == 0;) {
    const int signal = sigwaitinfo(&awaited, &sent);
    // A terminal that hangs up tells only its session's leader.
    const bool is_ours = sent.si_code != SI_KERNEL || (signal == SIGHUP && getsid(0) == parent);
    if (signal > 0 && signal != SIGCHLD && is_ours) kill(child, signal);
  }
  return status;
}

int EndAs(int status) {
  if (!WIFSIGNALED(status)) return WEXITSTATUS(status);
  const int signal = WTERMSIG(status);
  const rlimit no_core{0, 0};
  setrlimit(RLIMIT_CORE, &no_core);  // It would replace the command's.
  std::ignore = std::signal(signal, SIG_DFL);
  sigset_t only;
  sigemptyset(&only);
  sigaddset(&only, signal);
  std::ignore = raise(signal);
  pthread_sigmask(SIG_UNBLOCK, &only, nullptr);
  return 128 + signal;  // A container's first process survives it.
}

}  // namespace

int Exec(const CommandLine& line) {
  ExportFlags(line.sources);
  const std::optional<fs::path> boot = BootFolder();
  if (!boot) {
    fmt::print(stderr, "hone: its Python package is not beside it, so the command runs as ever\n");
    return EndAs(Supervise(line.invocation.words));
  }
  const std::string path = EnvironmentVariables()["PYTHONPATH"];
  Export("PYTHONPATH", boot->string() + (path.empty() ? "" : ":" + path));
  if (line.invocation.route) Export("_HONE_ROUTE", "1");
  const fs::path ledger = NewLedger();
  Export(kLedgerVariable, ledger);

  const int status = Supervise(line.invocation.words);
  if (!ledger.empty()) {
    std::ignore = std::signal(SIGPIPE, SIG_IGN);  // A closed output must not change the status.
    std::ignore = std::fprintf(stderr, "hone: %s\n", SummaryOfLedger(ledger).c_str());
    std::error_code ignored;
    fs::remove_all(ledger, ignored);
  }
  return EndAs(status);
}

}  // namespace hone::cli
