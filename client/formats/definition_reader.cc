#include "client/formats/definition_reader.h"

#include <absl/strings/ascii.h>
#include <absl/strings/numbers.h>
#include <absl/strings/str_split.h>

#include <algorithm>

namespace hone {
namespace {

// "ns::scale<TILE, float>" gives "scale".
std::string BareName(const std::string& function) {
  const std::string qualified = function.substr(0, function.find('<'));
  return std::string(absl::StripAsciiWhitespace(qualified.substr(qualified.rfind(':') + 1)));
}

}  // namespace

void DefinitionReader::Fail(const Item& at, std::string_view cause) {
  status_.Update(BadInput("{}: {}", OriginOf(at), cause));
}

void DefinitionReader::Check(const Item& at, const Status& status) {
  if (!status.ok()) Fail(at, MessageOf(status));
}

const Item& DefinitionReader::Required(const Item& table, std::string_view name) {
  if (!table[name]) Fail(table, fmt::format("'{}' is missing", name));
  return table[name];
}

const Item& DefinitionReader::Table(const Item& item) {
  if (item && !item.is_table())
    Fail(item, fmt::format("'{}' must be a table of names and values",
                           item.key.empty() ? "each entry" : item.key));
  return item;  // NOLINT(bugprone-return-const-ref-from-parameter): it is part of the document.
}

std::string DefinitionReader::Text(const Item& item) {
  if (item && item.kind != Item::Kind::kText)
    Fail(item, fmt::format("{} must be a string", item.key.empty() ? "each entry" : item.key));
  return item.text;
}

bool DefinitionReader::Flag(const Item& item, bool otherwise) {
  if (item && item.kind != Item::Kind::kBool) Fail(item, item.key + " must be true or false");
  return item ? item.text == "True" : otherwise;
}

double DefinitionReader::Number(const Item& item) {
  double number = 0;
  if (item && !absl::SimpleAtod(item.text, &number)) Fail(item, item.key + " must be a number");
  return number;
}

void DefinitionReader::AddOptions(const Item& options, v1::Kernel& kernel) {
  std::string flag;  // One whose value is the next word.
  for (const Item& option : options.each()) {
    for (const std::string& word : std::vector<std::string>(
             absl::StrSplit(Text(option), absl::ByAnyChar(" \t"), absl::SkipEmpty()))) {
      const std::string whole = std::exchange(flag, {}) + word;
      if (whole == "-I" || whole == "-D" || whole == "-U") flag = whole;
      if (whole == "-Xptxas" || whole.ends_with("-maxrregcount") || whole.ends_with("-std"))
        flag = whole + "=";
      if (flag.empty()) kernel.add_options(whole);
    }
  }
  if (!flag.empty()) Fail(options, fmt::format("the option {} has no value", flag));
}

void DefinitionReader::AddSources(const Item& at, v1::Kernel& kernel,
                                  const std::vector<std::string>& headers) {
  if (status_.ok()) Check(at, sources_.Add(kernel, headers));
}

StatusOr<DefinitionFile> DefinitionReader::Finish() {
  HONE_RETURN_IF_ERROR(status_);
  sources_.MoveInto(definition());
  for (v1::Kernel& kernel : *definition().mutable_kernels()) {
    if (!expression::IsName(BareName(kernel.function())))
      return BadInput("{}: '{:.80}' is not the name of a function", file_.origins[&kernel],
                      kernel.function());
    if (kernel.name().empty()) kernel.set_name(BareName(kernel.function()));
    if (definition().operation().empty()) definition().set_operation(BareName(kernel.function()));
  }
  file_.origins[&definition()] = path_;
  HONE_RETURN_IF_ERROR(Blueprint::Parse(file_.definition, file_.origins).status());
  return std::move(file_);
}

std::string DefinitionReader::OriginOf(const Item& item) const {
  return item.line == 0 ? path_.string() : fmt::format("{}:{}", path_.string(), item.line);
}

}  // namespace hone
