#include "client/cli/exec.h"

#include <csignal>

#include "base/shared_library.h"
#include "client/cli/supervise.h"
#include "client/cpp/ledger.h"
#include "config/settings.h"

namespace hone::cli {
namespace {

namespace fs = std::filesystem;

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

}  // namespace

int Exec(const CommandLine& line) {
  ExportFlags(line.sources);
  const std::optional<fs::path> boot = BootFolder();
  if (!boot) {
    fmt::print(stderr,
               "hone: the command runs without Hone, since `exec` needs the `hone` program that "
               "comes with the Python package; install Hone's wheel\n");
    return EndAs(Supervise(line.invocation.words));
  }
  const std::string path = EnvironmentVariables()["PYTHONPATH"];
  Export("PYTHONPATH", boot->string() + (path.empty() ? "" : ":" + path));
  if (line.invocation.route) Export("_HONE_ROUTE", "1");
  const fs::path ledger = NewLedger();
  Export(internal::kLedgerVariable, ledger);

  const int status = Supervise(line.invocation.words);
  if (!ledger.empty()) {
    std::ignore = std::signal(SIGPIPE, SIG_IGN);  // A closed output must not change the status.
    std::ignore = std::fprintf(stderr, "hone: %s\n", internal::SummaryOfLedger(ledger).c_str());
    std::error_code ignored;
    fs::remove_all(ledger, ignored);
  }
  return EndAs(status);
}

}  // namespace hone::cli
