// What the readers of TOML and T1 share.
#pragma once

#include "client/formats/definition.h"
#include "client/formats/document.h"
#include "client/formats/sources.h"

namespace hone {

StatusOr<DefinitionFile> ReadKernelToml(const Item& root, const std::filesystem::path& path);
StatusOr<DefinitionFile> ReadT1(const Item& root, const std::filesystem::path& path);

// Fills in a definition from a document. It keeps the first error, and reading goes on harmlessly.
class DefinitionReader {
 protected:
  explicit DefinitionReader(const std::filesystem::path& path)
      : path_(path), sources_(path.parent_path()) {}

  v1::Definition& definition() const { return *file_.definition; }
  DefinitionFile& file() { return file_; }
  std::filesystem::path Beside(const std::string& name) const { return path_.parent_path() / name; }

  void Fail(const Item& at, std::string_view cause);
  void Check(const Item& at, const Status& status);
  template <typename T>
  T Checked(const Item& at, StatusOr<T> result) {
    Check(at, result.status());
    return result.ok() ? *std::move(result) : T();
  }

  const Item& Required(const Item& table, std::string_view name);
  const Item& Table(const Item& item);  // Or absent.
  std::string Text(const Item& item);   // Empty if it is absent.
  bool Flag(const Item& item, bool otherwise = false);
  double Number(const Item& item);

  // A string is an expression already, and any other value becomes one.
  static std::string ExpressionOf(const Item& item) {
    return item.kind == Item::Kind::kText ? item.text : item.Literal();
  }

  // Notes that a part of the definition comes from that item.
  template <typename Part>
  Part& From(const Item& item, Part* part) {
    file_.origins[part] = OriginOf(item);
    return *part;
  }
  void SetExpression(const Item& item, std::string* field) {
    From(item, field) = ExpressionOf(item);
  }

  // An option may come with its value, as in "-I include".
  void AddOptions(const Item& options, v1::Kernel& kernel);
  void AddSources(const Item& at, v1::Kernel& kernel, const std::vector<std::string>& headers = {});
  const Sources& sources() const { return sources_; }

  // Names what has no name after its function, and checks the whole.
  StatusOr<DefinitionFile> Finish();

 private:
  std::string OriginOf(const Item& item) const;

  const std::filesystem::path path_;
  Sources sources_;

  DefinitionFile file_;
  Status status_;
};

}  // namespace hone
