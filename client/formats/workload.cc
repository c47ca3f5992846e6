#include "client/formats/workload.h"

#include <absl/strings/ascii.h>
#include <absl/strings/str_split.h>
#include <absl/strings/strip.h>

#include <algorithm>
#include <bit>

#include "base/numbers.h"
#include "client/formats/text_file.h"
#include "tuning/problem/numerics.h"
#include "tuning/problem/tensor.h"

namespace hone {
namespace {

// Takes a list such as "[2,3]" off the front of the text.
Status TakeSizes(absl::string_view& text, google::protobuf::RepeatedField<int64_t>& sizes) {
  const size_t end = text.find(']');
  if (!absl::StartsWith(text, "[") || end == absl::string_view::npos)
    return BadInput("sizes stand in brackets, with no spaces");
  if (end > 1) {
    for (const absl::string_view size : absl::StrSplit(text.substr(1, end - 1), ',')) {
      HONE_ASSIGN_OR_RETURN(*sizes.Add(), ParseCount({size.data(), size.size()}));
    }
  }
  text.remove_prefix(end + 1);
  return OkStatus();
}

StatusOr<v1::Tensor> ParseTensor(const std::string& word) {
  const size_t bracket = word.find('[');
  HONE_ASSIGN_OR_RETURN(const v1::DType dtype, ParseDType(word.substr(0, bracket)));
  v1::Tensor tensor = MakeTensor(dtype, {});
  absl::string_view rest = absl::string_view(word).substr(bracket);
  HONE_RETURN_IF_ERROR(TakeSizes(rest, *tensor.mutable_shape()));
  if (absl::ConsumePrefix(&rest, ":"))
    HONE_RETURN_IF_ERROR(TakeSizes(rest, *tensor.mutable_strides()));
  if (absl::ConsumePrefix(&rest, "@")) {
    HONE_ASSIGN_OR_RETURN(const int64_t alignment, ParseCount({rest.data(), rest.size()}));
    if (!std::has_single_bit(static_cast<uint64_t>(alignment)))
      return BadInput("the alignment {} is not a power of two", alignment);
    tensor.set_alignment(AlignmentOf(alignment));
  } else if (!rest.empty()) {
    return BadInput("only :[strides] and @alignment can follow a shape");
  }
  return Canonical(std::move(tensor));
}

Status AddAttribute(const std::string& word, v1::Problem& problem) {
  const std::pair<std::string, std::string> pair = absl::StrSplit(word, absl::MaxSplits('=', 1));
  if (pair.first.empty() || pair.second.empty())
    return BadInput("'{:.80}' is not name=value", word);
  if (!problem.mutable_attributes()->insert({pair.first, pair.second}).second)
    return BadInput("{} is given twice", pair.first);
  return OkStatus();
}

}  // namespace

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
  auto* tensors = problem.mutable_inputs();
  for (const std::string& word : std::span(words).subspan(1)) {
    if (word == "->" && tensors != &problem.outputs()) {
      tensors = problem.mutable_outputs();
    } else if (absl::StrContains(word, '[') && !absl::StrContains(word, '=')) {
      StatusOr<v1::Tensor> tensor = ParseTensor(word);
      if (!tensor.ok()) return Within(fmt::format("'{:.80}'", word), tensor.status());
      tensors->Add(*std::move(tensor));
    } else {
      HONE_RETURN_IF_ERROR(AddAttribute(word, problem));
    }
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
