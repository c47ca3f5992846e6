#include "client/formats/workload.h"

#include <absl/strings/ascii.h>
#include <absl/strings/str_split.h>

#include <algorithm>

#include "client/formats/text_file.h"
#include "tuning/numerics.h"

namespace hone {

StatusOr<v1::Problem> ParseProblem(std::string_view text) {
  for (const unsigned char c : text) {
    if (!absl::ascii_isprint(c) && !absl::ascii_isspace(c)) {
      return BadInput("a problem is plain ASCII, and this has the byte 0x{:02x}", c);
    }
  }
  const std::vector<std::string> words =
      absl::StrSplit(std::string(text), absl::ByAnyChar(" \t\r\n\f\v"), absl::SkipEmpty());
  if (words.empty() || words.front().find('=') != std::string::npos) {
    return BadInput("a problem starts with its operation, as in 'matmul m=16 n=4096 k=4096'");
  }
  v1::Problem problem;
  problem.set_operation(words.front());
  auto& attributes = *problem.mutable_attributes();
  for (size_t i = 1; i < words.size(); ++i) {
    const std::pair<std::string, std::string> pair =
        absl::StrSplit(words[i], absl::MaxSplits('=', 1));
    if (pair.first.empty() || pair.second.empty())
      return BadInput("'{:.80}' is not name=value", words[i]);
    if (!attributes.insert({pair.first, pair.second}).second)
      return BadInput("{} is given twice", pair.first);
  }
  HONE_RETURN_IF_ERROR(TakeNumerics(problem));
  return problem;
}

StatusOr<std::vector<WorkloadLine>> ParseWorkload(std::string_view text, std::string_view name) {
  HONE_ASSIGN_OR_RETURN(const std::string clean, CleanText(text, name));
  const std::vector<std::string> lines = absl::StrSplit(clean, '\n');
  std::vector<WorkloadLine> workload;
  for (size_t i = 0; i < lines.size(); ++i) {
    const std::string line = lines[i].substr(0, lines[i].find('#'));
    if (absl::StripAsciiWhitespace(line).empty()) continue;
    std::string origin = fmt::format("{}:{}", name, i + 1);
    StatusOr<v1::Problem> problem = ParseProblem(line);
    if (!problem.ok()) return Within(origin, problem.status());
    workload.push_back({std::move(origin), *std::move(problem)});
  }
  if (workload.empty()) return BadInput("{} holds no problem", name);
  return workload;
}

}  // namespace hone
