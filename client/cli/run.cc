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

// What a command line says after the operation.
struct Words {
  std::vector<std::string> attributes;
  std::vector<std::string> inputs;  // Files, and residents as "@NAME". The named ones are last.
};

bool IsFile(const std::string& word) {
  std::error_code ignored;
  return fs::exists(word, ignored);
}

// An input may have its role before it, as in "bias=b.npy".
Words SortWords(std::span<const std::string> given) {
  Words words;
  std::vector<std::string> roles;
  for (const std::string& word : given) {
    const size_t equals = word.find('=');
    const std::string value = word.substr(equals + 1);
    if (equals == std::string::npos || IsFile(word)) {
      words.inputs.insert(words.inputs.end() - std::ssize(roles), word);
    } else if (value.ends_with(".npy") || value.starts_with('@')) {
      roles.push_back(word.substr(0, equals));
      words.inputs.push_back(value);
    } else {
      words.attributes.push_back(word);
    }
  }
  if (!roles.empty()) words.attributes.push_back(fmt::format("roles={}", fmt::join(roles, ",")));
  return words;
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
  auto [words, names] = SortWords(std::span(invocation.words).subspan(1));
  words.insert(words.begin(), invocation.words.front());
  std::vector<Array> arrays;
  ResidentNames residents;
  for (const std::string& word : names) {
    if (word.starts_with('@') && !word.ends_with(".npy")) {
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
