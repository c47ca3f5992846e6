// TOML and JSON as one kind of tree, in which every value knows its line.
#pragma once

#include <filesystem>
#include <span>
#include <string>
#include <vector>

#include "base/status.h"

namespace hone {

struct Item {
  enum class Kind { kAbsent, kBool, kNumber, kText, kList, kTable };

  Kind kind = Kind::kAbsent;  // JSON's null too.
  int line = 0;
  std::string key = {};          // In a table.
  std::string text = {};         // A bool or a number as Python writes it.
  std::vector<Item> items = {};  // In the file's order.

  explicit operator bool() const { return kind != Kind::kAbsent; }
  bool is_table() const { return kind == Kind::kTable; }

  // A table's entry, which may be absent.
  const Item& operator[](std::string_view name) const;

  // A list's items; none if this is absent; and otherwise this alone.
  std::span<const Item> each() const;

  // The Python expression that has this value: a string gets quotes.
  std::string Literal() const;
};

// An error starts with the name and the line.
StatusOr<Item> ParseToml(const std::string& text, const std::string& name);
StatusOr<Item> ParseJson(const std::string& text, const std::string& name);

}  // namespace hone
