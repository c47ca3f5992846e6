#include "client/cli/queries.h"

#include <fmt/format.h>

#include <cstdlib>

#include "base/files.h"
#include "base/unix_socket.h"
#include "client/formats/workload.h"
#include "kernels/launch/gpus.h"

namespace hone::cli {
namespace {

StatusOr<v1::DeviceSelector> ParseDevice(const std::string& text) {
  v1::DeviceSelector selector;
  if (text.empty()) return selector;
  selector.set_kind(text == "cpu" ? v1::DEVICE_KIND_CPU : v1::DEVICE_KIND_GPU);
  if (text == "cpu" || text == "gpu") return selector;
  const int64_t index = text.starts_with("gpu:") ? ParseCount(text.substr(4)).value_or(-1) : -1;
  if (index < 0 || index > INT32_MAX)
    return BadInput("--device: '{}' is not cpu, gpu or gpu:N", text);
  selector.set_index(static_cast<int32_t>(index));
  return selector;
}

// Under CUDA_VISIBLE_DEVICES, a GPU's number is this process's, which the daemon does not share.
Status NameVisibleGpu(v1::DeviceSelector& selector) {
  const std::vector<v1::Device> visible = ListGpus().value_or(std::vector<v1::Device>());
  if (selector.index() < std::ssize(visible)) {
    selector.set_uuid(visible[selector.index()].id());
  } else if (selector.kind() == v1::DEVICE_KIND_UNSPECIFIED) {
    selector.set_kind(v1::DEVICE_KIND_CPU);
  } else {
    return BadInput("there is no gpu:{}: under CUDA_VISIBLE_DEVICES this process sees {}",
                    selector.index(), visible.size());
  }
  return OkStatus();
}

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
  HONE_ASSIGN_OR_RETURN(*query.mutable_device(), ParseDevice(invocation.device));
  if (query.device().kind() != v1::DEVICE_KIND_CPU &&
      std::getenv("CUDA_VISIBLE_DEVICES") != nullptr && UnixSocketPath(daemon.address())) {
    HONE_RETURN_IF_ERROR(NameVisibleGpu(*query.mutable_device()));
  }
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
