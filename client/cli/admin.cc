// The commands that change or copy what is stored: pin, unpin, forget, export, import and backup.
#include <sys/stat.h>
#include <unistd.h>

#include <fstream>

#include "client/cli/output.h"
#include "client/cli/queries.h"
#include "client/formats/text_file.h"
#include "tuning/problem/text.h"

namespace hone::cli {
namespace {

Status ForEachSelection(const Invocation& invocation, const Connection& daemon,
                        const std::function<Status(const v1::Selection&)>& handle) {
  if (invocation.words.empty() == invocation.keys.empty())
    return BadInput("give either a problem, or --key with one from `hone list --json`");
  v1::Selection selection;
  for (const std::string& key : invocation.keys) {
    selection.set_key(key);
    HONE_RETURN_IF_ERROR(handle(selection));
  }
  if (invocation.words.empty()) return OkStatus();
  return ForEachProblem(invocation, daemon, [&](const Asked& asked, const Position&) {
    *selection.mutable_query() = asked.query;
    return handle(selection);
  });
}

Status CheckSaved(const std::string& unsaved_reason) {
  if (unsaved_reason.empty()) return OkStatus();
  return Error(Code::kFailedPrecondition, "this lasts only until the daemon stops: {}",
               unsaved_reason);
}

Status ReportChange(const Invocation& invocation, const char* done, const auto& outcome) {
  HONE_RETURN_IF_ERROR(outcome.status());
  const v1::Verdict& verdict = outcome->verdict();
  const std::string strategy =
      verdict.ranking().empty() ? "" : StrategyText(verdict.ranking(0).strategy());
  if (invocation.json) {
    PrintJson({{"problem", verdict.label()},
               {"strategy", strategy},
               {"key", verdict.key().id()},
               {done, true}});
  } else if (strategy.empty()) {
    fmt::print("its trials are {}\n", done);
  } else {
    fmt::print("{}: {}\n  {}\n", Harmless(verdict.label()), done, Harmless(strategy));
  }
  return CheckSaved(outcome->unsaved_reason());
}

Status Save(const Invocation& invocation, const Connection& daemon, const std::string& path,
            const std::function<Status(const Sink&)>& produce) {
  HONE_RETURN_IF_ERROR(CheckNotStore(path, daemon));
  size_t bytes = 0;
  HONE_RETURN_IF_ERROR(WriteFile(path, [&](const Sink& sink) {
    return produce([&](std::string_view part) {
      bytes += part.size();
      return sink(part);
    });
  }));
  if (invocation.json) {
    PrintJson({{"file", path}, {"bytes", bytes}});
  } else {
    fmt::print("{}: {} bytes\n", path, bytes);
  }
  return OkStatus();
}

bool IsFreeForBundle(const std::string& path) {
  std::string first_word;
  std::ifstream file(path);
  return !(file >> first_word) || first_word == "hone-bundle";
}

}  // namespace

Status Pin(const Invocation& invocation, const Connection& daemon) {
  return ForEachSelection(invocation, daemon, [&](const v1::Selection& selection) {
    return ReportChange(invocation, "pinned", daemon.Pin(selection, invocation.strategy));
  });
}

Status Unpin(const Invocation& invocation, const Connection& daemon) {
  return ForEachSelection(invocation, daemon, [&](const v1::Selection& selection) {
    return ReportChange(invocation, "unpinned", daemon.Unpin(selection));
  });
}

Status Forget(const Invocation& invocation, const Connection& daemon) {
  HONE_RETURN_IF_ERROR(ForEachSelection(invocation, daemon, [&](const v1::Selection& selection) {
    return ReportChange(invocation, "forgotten", daemon.Forget(selection));
  }));
  if (const std::string fleet = daemon.GetStats().value_or(v1::GetStatsResponse()).fleet();
      !fleet.empty())
    fmt::print(stderr,
               "hone: what was shared comes back from {}; `hone pin` overrides it, and `hone tune "
               "--force` replaces a built-in operation's\n",
               Harmless(fleet));
  return OkStatus();
}

Status ExportBundle(const Invocation& invocation, const Connection& daemon) {
  const bool names_problems = !invocation.outputs.empty() && !invocation.words.empty();
  if (invocation.outputs.empty() &&
      (invocation.words.size() != 1 || !IsFreeForBundle(invocation.words.front())))
    return BadInput(
        "say where the bundle goes: `hone export FILE`, or `hone export PROBLEMS -o FILE`");
  v1::ExportRequest request;
  request.set_operation(invocation.operation);
  request.mutable_keys()->Assign(invocation.keys.begin(), invocation.keys.end());
  if (names_problems) {
    HONE_RETURN_IF_ERROR(
        ForEachProblem(invocation, daemon, [&](const Asked& asked, const Position&) {
          HONE_ASSIGN_OR_RETURN(const v1::ExplainResponse explained, daemon.Explain(asked.query));
          request.add_keys(explained.verdict().key().id());
          return RequireVerdict(explained);
        }));
    if (request.keys().empty()) return BadInput("{} has no problems", invocation.words.front());
  }
  return Save(invocation, daemon,
              (invocation.outputs.empty() ? invocation.words : invocation.outputs).front(),
              [&](const Sink& sink) { return daemon.Export(request, sink); });
}

Status Import(const Invocation& invocation, const Connection& daemon) {
  for (const std::string& path : invocation.words) {
    HONE_ASSIGN_OR_RETURN(const std::string bundle, ReadInput(path));
    const StatusOr<v1::ImportResponse> taken = daemon.Import(bundle);
    if (!taken.ok()) return Within(path, taken.status());
    if (invocation.json) {
      PrintJson({{"file", path},
                 {"added", taken->added()},
                 {"known", taken->known()},
                 {"skipped", taken->skipped()},
                 {"artifacts", taken->artifacts()}});
    } else {
      fmt::print("{}: {} added, {} known already, {} skipped in favour of the store's own\n", path,
                 taken->added(), taken->known(), taken->skipped());
      if (taken->artifacts() > 0) fmt::print("  and {} compiled results\n", taken->artifacts());
    }
    HONE_RETURN_IF_ERROR(CheckSaved(taken->unsaved_reason()));
  }
  return OkStatus();
}

Status Backup(const Invocation& invocation, const Connection& daemon) {
  umask(077);  // It is a store, and as private as one.
  return Save(invocation, daemon, invocation.words.front(),
              [&](const Sink& sink) { return daemon.Backup(sink); });
}

}  // namespace hone::cli
