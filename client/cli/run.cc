// The command that runs an operation on .npy files.
#include <algorithm>
#include <set>

#include "base/files.h"
#include "client/cli/output.h"
#include "client/cli/queries.h"
#include "client/formats/npy.h"

namespace hone::cli {
namespace {

namespace fs = std::filesystem;

bool IsAttribute(const std::string& word) {
  std::error_code ignored;
  return word.find('=') != std::string::npos && !word.ends_with(".npy") &&
         !fs::exists(word, ignored);
}

// So that a slip in an output's name does not cost a tune.
Status CheckOutputs(const std::vector<std::string>& paths, const Connection& daemon) {
  std::error_code ignored;
  std::set<fs::path> files;
  for (const std::string& path : paths) {
    if (!fs::is_directory(fs::absolute(path, ignored).parent_path(), ignored) ||
        fs::is_directory(path, ignored)) {
      return BadInput("cannot write {}: it is a folder, or its folder does not exist", path);
    }
    const bool is_new =
        files.insert(fs::weakly_canonical(fs::absolute(path, ignored), ignored)).second;
    if (!is_new && !fs::is_character_file(path, ignored))
      return BadInput("{} is named twice", path);
    HONE_RETURN_IF_ERROR(CheckNotStore(path, daemon));
  }
  return OkStatus();
}

}  // namespace

Status Run(const Invocation& invocation, const Connection& daemon) {
  std::vector<std::string> words = {invocation.words.front()};
  std::vector<Array> arrays;
  ResidentNames residents;
  for (const std::string& word : std::span(invocation.words).subspan(1)) {
    if (IsAttribute(word)) {
      words.push_back(word);
    } else if (word.starts_with('@') && !word.ends_with(".npy")) {
      residents[static_cast<int>(arrays.size())] = word.substr(1);
      arrays.emplace_back();
    } else {
      HONE_ASSIGN_OR_RETURN(arrays.emplace_back(), ReadNpy(word));
      if (IsDefinitionFile(words.front()))
        arrays.back() = InRowMajorOrder(std::move(arrays.back()));
    }
  }
  if (arrays.empty() && !IsDefinitionFile(words.front()))
    return BadInput("no input is named, as in 'hone run matmul a.npy b.npy -o c.npy'");
  HONE_RETURN_IF_ERROR(CheckOutputs(invocation.outputs, daemon));
  HONE_ASSIGN_OR_RETURN(v1::Problem problem, ProblemOf(words));
  std::vector<std::string_view> inputs;
  for (const Array& array : arrays) {
    *problem.add_inputs() = array.tensor;
    inputs.emplace_back(array.bytes);
  }

  v1::ResolveRequest request;
  HONE_ASSIGN_OR_RETURN(const Asked asked, Ask(invocation, daemon, std::move(problem)));
  *request.mutable_query() = asked.query;
  HONE_ASSIGN_OR_RETURN(const Executed executed, daemon.Execute(request, inputs, residents));
  if (executed.outputs.size() != invocation.outputs.size()) {
    return BadInput("{} gives {} output(s), and -o names {}", invocation.words.front(),
                    executed.outputs.size(), invocation.outputs.size());
  }
  for (int i = 0; i < std::ssize(executed.outputs); ++i) {
    HONE_ASSIGN_OR_RETURN(const std::string header,
                          NpyHeader(executed.answer.problem().outputs(i)));
    HONE_RETURN_IF_ERROR(WriteFile(invocation.outputs[i], {header, executed.outputs[i]}));
  }
  PrintAnswer(executed.answer, invocation.json);
  return OkStatus();
}

}  // namespace hone::cli
