#pragma once

#include <set>

#include "tuning/expression/syntax.h"

namespace hone {

using Names = std::vector<std::string>;

// A Python expression that can only compute: it has no I/O, and its size, nesting and work are
// bounded. Cheap to copy, and thread-safe.
class Expression {
 public:
  using Value = expression::Value;

  // `scope` has the names that it may use. Every error quotes the text, after any `origin`.
  static StatusOr<Expression> Parse(std::string_view text, const Names& scope = {},
                                    std::string origin = {});

  // Parses and evaluates what uses no names.
  static StatusOr<Value> ValueOf(std::string_view text);

  // `values` are those of the scope's names.
  StatusOr<Value> Evaluate(std::span<const Value> values) const;
  StatusOr<int64_t> Whole(std::span<const Value> values) const;

  // For loops that count their work. The error, if any, is in the meter.
  Value Evaluate(std::span<const Value> values, expression::Meter& meter) const;
  Status Quoting(const Status& error) const;

  const std::string& text() const { return parsed_->text; }
  const std::set<int>& uses() const { return parsed_->uses; }  // Positions in the scope.

 private:
  struct Parsed {
    std::string origin;
    std::string text;
    expression::Node root;
    std::set<int> uses;
  };

  explicit Expression(std::shared_ptr<const Parsed> parsed) : parsed_(std::move(parsed)) {}

  std::shared_ptr<const Parsed> parsed_;
};

}  // namespace hone
