#include "client/cli/queries.h"

#include <fmt/format.h>

#include "base/files.h"
#include "client/cpp/device.h"
#include "client/formats/workload.h"

namespace hone::cli {
namespace {

StatusOr<std::vector<WorkloadLine>> ProblemsOf(const std::vector<std::string>& words) {
  const std::string text = fmt::format("{}", fmt::join(words, " "));
  std::error_code ignored;
  const bool looks_like_path =
      text.find('=') == std::string::npos && text.find_first_of("./") != std::string::npos;
  if (words.size() == 1 && (looks_like_path || std::filesystem::exists(text, ignored))) {
    const StatusOr<std::string> content = ReadFile(text);
    if (!content.ok()) return BadInput("{}", MessageOf(content.status()));
    return ParseWorkload(*content, text);
  }
  HONE_ASSIGN_OR_RETURN(v1::Problem problem, ParseProblem(text));
  return std::vector<WorkloadLine>{{.origin = {}, .problem = std::move(problem)}};
}

}  // namespace

StatusOr<v1::Query> QueryFor(const Invocation& invocation, const Connection& daemon,
                             v1::Problem problem) {
  v1::Query query = daemon.QueryFor(std::move(problem));
  if (invocation.warm) query.set_timing_mode(v1::TIMING_MODE_WARM);
  HONE_ASSIGN_OR_RETURN(*query.mutable_device(), DeviceNamed(invocation.device, daemon));
  return query;
}

Status ForEachQuery(const Invocation& invocation, const Connection& daemon,
                    const std::function<Status(const v1::Query&, const Position&)>& handle) {
  HONE_ASSIGN_OR_RETURN(const std::vector<WorkloadLine> lines, ProblemsOf(invocation.words));
  std::vector<v1::Query> queries;
  std::vector<bool> untuned;
  for (const WorkloadLine& line : lines) {
    HONE_ASSIGN_OR_RETURN(queries.emplace_back(), QueryFor(invocation, daemon, line.problem));
    if (line.origin.empty()) return handle(queries.back(), {});
    // Explain checks a problem, and changes nothing.
    const StatusOr<v1::ExplainResponse> known = daemon.Explain(queries.back());
    if (!known.ok())
      return absl::IsInvalidArgument(known.status()) ? Within(line.origin, known.status())
                                                     : known.status();
    untuned.push_back(invocation.force || !known->has_verdict());
  }

  Status failures;
  Position position{
      .count = lines.size(),
      .untuned_after = static_cast<size_t>(std::count(untuned.begin(), untuned.end(), true))};
  for (size_t i = 0; i < lines.size(); position.index = ++i) {
    if (untuned[i]) --position.untuned_after;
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
