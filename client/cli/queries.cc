#include "client/cli/queries.h"

#include <fmt/format.h>

#include "client/cpp/connection/device.h"
#include "client/formats/text_file.h"
#include "client/formats/tunable_op.h"

namespace hone::cli {
namespace {

// A kernel's file in a workload is found from the workload's folder.
StatusOr<std::vector<WorkloadLine>> ReadWorkload(const std::filesystem::path& path) {
  HONE_ASSIGN_OR_RETURN(const std::string content, ReadInput(path));
  std::vector<std::string> warnings;
  StatusOr<std::vector<WorkloadLine>> lines =
      IsTunableOpCsv(content) ? ParseTunableOpCsv(content, path.string(), warnings)
                              : ParseWorkload(content, path.string());
  for (const std::string& warning : warnings) fmt::print(stderr, "hone: {}\n", warning);
  HONE_RETURN_IF_ERROR(lines.status());
  for (auto& [origin, problem] : *lines) {
    if (IsDefinitionFile(problem.operation()))
      problem.set_operation(path.parent_path() / problem.operation());
  }
  return lines;
}

StatusOr<std::vector<WorkloadLine>> ProblemsOf(const std::vector<std::string>& words) {
  const std::string& first = words.front();
  std::error_code ignored;
  // A function's name may have dots too.
  const bool looks_like_path =
      first.find('=') == std::string::npos &&
      (first.find('/') != std::string::npos || first.ends_with(".txt") || first.ends_with(".csv"));
  if (words.size() == 1 && !IsDefinitionFile(first) &&
      (looks_like_path || std::filesystem::exists(first, ignored)))
    return ReadWorkload(first);
  HONE_ASSIGN_OR_RETURN(v1::Problem problem, ProblemOf(words));
  return std::vector<WorkloadLine>{{.origin = {}, .problem = std::move(problem)}};
}

StatusOr<DefinitionFile> DefineFile(const Invocation& invocation, const Connection& daemon,
                                    const std::string& path) {
  HONE_ASSIGN_OR_RETURN(DefinitionFile file, ReadDefinitionFile(path));
  HONE_RETURN_IF_ERROR(file.untunable);
  for (const std::string& sample : invocation.samples) {
    const size_t equals = sample.find('=');
    if (equals == std::string::npos) return BadInput("--sample: '{}' is not NAME=FILE.npy", sample);
    HONE_ASSIGN_OR_RETURN(Array array, ReadNpy(sample.substr(equals + 1)));
    HONE_RETURN_IF_ERROR(
        Within(sample, SetSample(*file.definition, sample.substr(0, equals), std::move(array))));
  }
  if (invocation.rtol || invocation.atol)
    SetTolerance(*file.definition, invocation.rtol, invocation.atol);
  const Status defined = daemon.Define(*file.definition).status();
  HONE_RETURN_IF_ERROR(absl::IsInvalidArgument(defined) ? Within(path, defined) : defined);
  return file;
}

}  // namespace

StatusOr<v1::Problem> ProblemOf(std::span<const std::string> words) {
  if (!IsDefinitionFile(words.front()))
    return ParseProblem(fmt::format("{}", fmt::join(words, " ")));
  // A path can hold spaces, and more than ASCII.
  HONE_ASSIGN_OR_RETURN(v1::Problem problem,
                        ParseProblem(fmt::format("file {}", fmt::join(words.subspan(1), " "))));
  problem.set_operation(words.front());
  return problem;
}

StatusOr<Asked> Ask(const Invocation& invocation, const Connection& daemon, v1::Problem problem) {
  Asked asked;
  if (IsDefinitionFile(problem.operation())) {
    HONE_ASSIGN_OR_RETURN(DefinitionFile file, DefineFile(invocation, daemon, problem.operation()));
    problem.set_operation(file.definition->operation());
    asked.file = std::make_shared<const DefinitionFile>(std::move(file));
  } else if (!invocation.samples.empty() || invocation.rtol || invocation.atol) {
    return BadInput("--sample, --rtol and --atol are for a kernel's file, and {} is none",
                    problem.operation());
  }
  asked.query = daemon.QueryFor(std::move(problem));
  if (!asked.file) asked.query.clear_definition();  // An earlier line's may have the same name.
  if (invocation.warm) asked.query.set_timing_mode(v1::TIMING_MODE_WARM);
  HONE_ASSIGN_OR_RETURN(*asked.query.mutable_device(),
                        internal::DeviceNamed(invocation.device, daemon));
  return asked;
}

Status RequireVerdict(const v1::ExplainResponse& explained) {
  if (explained.has_verdict()) return OkStatus();
  return Error(Code::kNotFound, "{} has no verdict: {}", explained.label(), explained.why_missed());
}

Status CheckNotStore(const std::string& path, const Connection& daemon) {
  std::error_code ignored;
  if (!std::filesystem::exists(path, ignored)) return OkStatus();
  HONE_ASSIGN_OR_RETURN(const v1::GetStatsResponse stats, daemon.GetStats());
  for (const char* suffix : {"", "-wal", "-shm", ".lock"}) {
    if (std::filesystem::equivalent(path, stats.store() + suffix, ignored))
      return BadInput("{} is {}the store itself", path, *suffix == 0 ? "" : "part of ");
  }
  return OkStatus();
}

Status ForEachProblem(const Invocation& invocation, const Connection& daemon,
                      const std::function<Status(const Asked&, const Position&)>& handle) {
  HONE_ASSIGN_OR_RETURN(const std::vector<WorkloadLine> lines, ProblemsOf(invocation.words));
  std::vector<Asked> queries;
  std::vector<bool> untuned;
  for (const WorkloadLine& line : lines) {
    StatusOr<Asked> asked = Ask(invocation, daemon, line.problem);
    if (line.origin.empty()) return asked.ok() ? handle(*asked, {}) : asked.status();
    // Explain checks a problem, and changes nothing.
    const StatusOr<v1::ExplainResponse> known =
        asked.ok() ? daemon.Explain(asked->query) : asked.status();
    if (!known.ok())
      return absl::IsInvalidArgument(known.status()) ? Within(line.origin, known.status())
                                                     : known.status();
    queries.push_back(*std::move(asked));
    untuned.push_back(invocation.force || !known->has_verdict());
  }

  Status failures;
  Position position{
      .count = lines.size(),
      .untuned_after = static_cast<size_t>(std::count(untuned.begin(), untuned.end(), true))};
  for (size_t i = 0; i < lines.size(); position.index = ++i) {
    if (untuned[i]) --position.untuned_after;
    position.later = std::span(queries).subspan(i + 1);
    const Status status = Within(lines[i].origin, handle(queries[i], position));
    if (status.ok()) continue;
    failures = failures.ok()
                   ? status
                   : Error(status.code(), "{}\n{}", MessageOf(failures), MessageOf(status));
    if (absl::IsUnavailable(status)) break;
  }
  return failures;
}

}  // namespace hone::cli
