#include "tuning/expression/expression.h"

#include <fmt/format.h>

#include <algorithm>

namespace hone {
namespace expression {
namespace {

Status Quoted(std::string_view origin, std::string_view text, const Status& error) {
  return BadInput("{}{}'{:.80}{}': {}", origin, origin.empty() ? "" : ": ", text,
                  text.size() > 80 ? "..." : "", MessageOf(error));
}

// `bound` has the variables of the comprehensions around the node, innermost last.
Status Bind(Node& node, const Names& scope, Names& bound, std::set<int>& uses) {
  if (node.kind == Node::Kind::kName) {
    const auto inner = std::ranges::find(bound.rbegin(), bound.rend(), node.name);
    const auto outer = std::ranges::find(scope, node.name);
    if (inner == bound.rend() && outer == scope.end()) {
      return BadInput("{} is unknown{}{}", node.name, scope.empty() ? "" : "; the names here are ",
                      fmt::join(scope, ", "));
    }
    node.slot =
        static_cast<int>(inner != bound.rend() ? inner - bound.rend() : outer - scope.begin());
    if (node.slot >= 0) uses.insert(node.slot);
  }
  if (node.kind == Node::Kind::kCall) {
    HONE_ASSIGN_OR_RETURN(node.function, FunctionNamed(node.name, node.children.size()));
  }
  const size_t outside = bound.size();
  const bool comprehends = node.kind == Node::Kind::kComprehension;
  for (Node& child : std::span(node.children).subspan(comprehends ? 1 : 0)) {
    HONE_RETURN_IF_ERROR(Bind(child, scope, bound, uses));
    if (child.kind == Node::Kind::kFor) bound.push_back(child.name);
  }
  if (comprehends) HONE_RETURN_IF_ERROR(Bind(node.children[0], scope, bound, uses));
  bound.resize(outside);
  return OkStatus();
}

class Evaluator {
 public:
  Evaluator(std::span<const Value> scope, Meter& meter) : scope_(scope), meter_(meter) {}

  Value Of(const Node& node) {
    if (!meter_.Charge(1)) return {};
    const std::vector<Node>& children = node.children;
    switch (node.kind) {
      case Node::Kind::kName: return node.slot >= 0 ? scope_[node.slot] : bound_[-1 - node.slot];
      case Node::Kind::kList: return Value(Each(children));
      case Node::Kind::kCall: return node.function(Each(children), meter_);
      case Node::Kind::kChain: return Chain(node);
      case Node::Kind::kComparisons: return Value(Comparisons(node));
      case Node::Kind::kAll: return FirstThatIs(false, children);
      case Node::Kind::kAny: return FirstThatIs(true, children);
      case Node::Kind::kNot: return Value(!Of(children[0]).truth());
      case Node::Kind::kChoice: return Of(children[Of(children[0]).truth() ? 1 : 2]);
      case Node::Kind::kComprehension: {
        Value::List list;
        Generate(children[0], std::span(children).subspan(1), list);
        return Value(std::move(list));
      }
      default: return node.constant;
    }
  }

 private:
  Value::List Each(const std::vector<Node>& nodes) {
    Value::List values;
    values.reserve(nodes.size());
    for (const Node& node : nodes) values.push_back(Of(node));
    return values;
  }

  Value Chain(const Node& node) {
    Value value = Of(node.children[0]);
    for (size_t i = 0; i < node.operators.size(); ++i)
      value = Apply(node.operators[i], value, Of(node.children[i + 1]), meter_);
    return value;
  }

  bool Comparisons(const Node& node) {
    Value left = Of(node.children[0]);
    for (size_t i = 0; i < node.operators.size(); ++i) {
      Value right = Of(node.children[i + 1]);
      if (!Apply(node.operators[i], left, right, meter_).truth()) return false;
      left = std::move(right);
    }
    return true;
  }

  // Or else the last.
  Value FirstThatIs(bool truth, const std::vector<Node>& nodes) {
    Value value;
    for (const Node& node : nodes) {
      value = Of(node);
      if (value.truth() == truth) break;
    }
    return value;
  }

  void Generate(const Node& element, std::span<const Node> clauses, Value::List& list) {
    if (clauses.empty()) {
      list.push_back(Of(element));
    } else if (clauses[0].kind != Node::Kind::kFor) {
      if (Of(clauses[0]).truth()) Generate(element, clauses.subspan(1), list);
    } else if (const Value source = Of(clauses[0].children[0]); source.list() == nullptr) {
      meter_.Fail("'for' needs a list");
    } else {
      for (auto next = source.list()->begin(); next != source.list()->end() && meter_.ok();
           ++next) {
        bound_.push_back(*next);
        Generate(element, clauses.subspan(1), list);
        bound_.pop_back();
      }
    }
  }

  std::span<const Value> scope_;
  Meter& meter_;
  Value::List bound_;
};

}  // namespace
}  // namespace expression

StatusOr<Expression> Expression::Parse(std::string_view text, const Names& scope,
                                       std::string origin) {
  StatusOr<expression::Node> root = expression::ParseSyntax(text);
  Names bound;
  std::set<int> uses;
  const Status status = root.ok() ? expression::Bind(*root, scope, bound, uses) : root.status();
  if (!status.ok()) return expression::Quoted(origin, text, status);
  return Expression(std::make_shared<const Parsed>(
      Parsed{std::move(origin), std::string(text), *std::move(root), std::move(uses)}));
}

StatusOr<Expression::Value> Expression::ValueOf(std::string_view text) {
  HONE_ASSIGN_OR_RETURN(const Expression parsed, Parse(text));
  return parsed.Evaluate({});
}

Expression::Value Expression::Evaluate(std::span<const Value> values,
                                       expression::Meter& meter) const {
  return expression::Evaluator(values, meter).Of(parsed_->root);
}

StatusOr<Expression::Value> Expression::Evaluate(std::span<const Value> values) const {
  expression::Meter meter;
  Value value = Evaluate(values, meter);
  if (!meter.ok()) return Quoting(meter.status());
  return value;
}

StatusOr<int64_t> Expression::Whole(std::span<const Value> values) const {
  HONE_ASSIGN_OR_RETURN(const Value value, Evaluate(values));
  const StatusOr<int64_t> whole = value.ToWhole();
  return whole.ok() ? whole : Quoting(whole.status());
}

Status Expression::Quoting(const Status& error) const {
  return expression::Quoted(parsed_->origin, text(), error);
}

}  // namespace hone
