#include "tuning/expression/syntax.h"

#include <absl/strings/ascii.h>

#include <algorithm>
#include <array>
#include <charconv>

namespace hone::expression {
namespace {

using Kind = Node::Kind;

struct Infix {
  std::string_view token;
  int level;  // A higher one binds tighter.
  Operator op;
};

constexpr int kComparing = 0;
constexpr int kUnary = 7;
constexpr size_t kMaxClauses = 16;  // Each runs within the one before.

// A token comes before those that it begins with.
constexpr auto kInfixes = std::to_array<Infix>({
    {"<<", 4, Operator::kShiftLeft},   {">>", 4, Operator::kShiftRight},
    {"<=", 0, Operator::kAtMost},      {">=", 0, Operator::kAtLeast},
    {"==", 0, Operator::kEqual},       {"!=", 0, Operator::kUnequal},
    {"<", 0, Operator::kLess},         {">", 0, Operator::kGreater},
    {"in", 0, Operator::kIn},          {"not", 0, Operator::kNotIn},
    {"|", 1, Operator::kBitOr},        {"^", 2, Operator::kBitXor},
    {"&", 3, Operator::kBitAnd},       {"+", 5, Operator::kAdd},
    {"-", 5, Operator::kSubtract},     {"*", 6, Operator::kMultiply},
    {"//", 6, Operator::kFloorDivide}, {"/", 6, Operator::kDivide},
    {"%", 6, Operator::kModulo},
});

constexpr auto kKeywords = std::to_array<std::string_view>(
    {"and", "else", "for", "if", "in", "not", "or", "True", "False"});

bool IsWordly(char c) { return absl::ascii_isalnum(c) || c == '_'; }

Node Constant(Value value) { return {.constant = std::move(value)}; }

template <typename... Children>
Node Branch(Kind kind, Children... children) {
  Node node{.kind = kind};
  (node.children.push_back(std::move(children)), ...);
  return node;
}

Node Binary(Node a, Operator op, Node b) {
  Node node = Branch(Kind::kChain, std::move(a), std::move(b));
  node.operators = {op};
  return node;
}

Node Simplest(Node node) { return std::move(node.children.size() == 1 ? node.children[0] : node); }

// Recursive descent. An error empties the text, which ends every loop.
class Parser {
 public:
  explicit Parser(std::string_view text) : rest_(text) {}

  StatusOr<std::vector<Node>> Whole(bool several) {
    if (rest_.size() > kMaxBytes) return BadInput("it is longer than {} bytes", kMaxBytes);
    std::vector<Node> nodes;
    while (nodes.empty() || (several && Take(","))) nodes.push_back(Choice());
    if (!Rest().empty()) Unexpected("an operator");
    HONE_RETURN_IF_ERROR(status_);
    return nodes;
  }

 private:
  Node Inner() { return Nested(&Parser::Choice); }

  Node Choice() {
    Node value = Any();
    if (!Take("if")) return value;
    Node condition = Any();
    Expect("else");
    return Branch(Kind::kChoice, std::move(condition), std::move(value), Inner());
  }

  Node Any() { return Joined(Kind::kAny, "or", &Parser::All); }
  Node All() { return Joined(Kind::kAll, "and", &Parser::Not); }

  Node Joined(Kind kind, std::string_view word, Node (Parser::*operand)()) {
    Node node = Branch(kind, (this->*operand)());
    while (Take(word)) node.children.push_back((this->*operand)());
    return Simplest(std::move(node));
  }

  Node Not() {
    if (!Take("not")) return Chain(kComparing);
    return Branch(Kind::kNot, Nested(&Parser::Not));
  }

  Node Chain(int level) {
    if (level == kUnary) return Unary();
    Node node = Branch(level == kComparing ? Kind::kComparisons : Kind::kChain, Chain(level + 1));
    while (!Sees("&&") && !Sees("||")) {
      const auto* infix =
          std::ranges::find_if(kInfixes, [&](const Infix& known) { return Sees(known.token); });
      if (infix == kInfixes.end() || infix->level != level) break;
      Take(infix->token);
      if (infix->op == Operator::kNotIn) Expect("in");
      node.operators.push_back(infix->op);
      node.children.push_back(Chain(level + 1));
    }
    return Simplest(std::move(node));
  }

  Node Unary() {
    const auto operand = [&] { return Nested(&Parser::Unary); };
    if (Take("-")) return Binary({}, Operator::kSubtract, operand());
    if (Take("+")) return Binary({}, Operator::kAdd, operand());
    if (Take("~")) return Binary(Constant(Value(int64_t{-1})), Operator::kBitXor, operand());
    Node indexed = Branch(Kind::kChain, Atom());
    while (Take("[")) {
      indexed.operators.push_back(Operator::kIndex);
      indexed.children.push_back(Inner());
      Expect("]");
    }
    Node base = Simplest(std::move(indexed));
    if (Take("**")) return Binary(std::move(base), Operator::kPower, operand());
    return base;
  }

  Node Atom() {
    if (Take("[")) return AsList(Elements("]"));
    if (Take("(")) {
      Node elements = Elements(")");
      if (elements.children.size() == 1 && !comma_) return std::move(elements.children[0]);
      return elements;
    }
    if (Take("True")) return Constant(Value(true));
    if (Take("False")) return Constant(Value(false));
    if (Sees("'") || Sees("\"")) return String();
    if (Sees(".") || (!rest_.empty() && absl::ascii_isdigit(rest_[0]))) return Number();
    std::string name = Name("a value");
    if (Take(".")) name += "." + Name("a name");
    if (!Take("(")) return {.kind = Kind::kName, .name = std::move(name)};
    Node call = Elements(")");
    call.kind = Kind::kCall;
    call.name = std::move(name);
    return call;
  }

  // A list of what lies before `close`. A comprehension is its only element.
  Node Elements(std::string_view close) {
    Node list{.kind = Kind::kList};
    bool comma = false;
    bool generated = false;
    while (!Sees(close) && (list.children.empty() || comma) && !generated) {
      list.children.push_back(Inner());
      generated = list.children.size() == 1 && Sees("for");
      if (generated) list.children[0] = Comprehension(std::move(list.children[0]));
      comma = !generated && Take(",");
    }
    Expect(close);
    comma_ = comma;
    generated_ = generated;
    return list;
  }

  Node AsList(Node elements) const {
    return std::move(generated_ ? elements.children[0] : elements);
  }

  Node Comprehension(Node element) {
    Node node = Branch(Kind::kComprehension, std::move(element));
    while (Sees("for") || Sees("if")) {
      if (node.children.size() > kMaxClauses)
        return Fail(BadInput("a comprehension has more than {} clauses", kMaxClauses));
      if (Take("if")) {
        node.children.push_back(Nested(&Parser::Any));
        continue;
      }
      Take("for");
      std::string name = Name("a name");
      Expect("in");
      node.children.emplace_back(Branch(Kind::kFor, Nested(&Parser::Any))).name = std::move(name);
    }
    return node;
  }

  Node String() {
    const size_t end = rest_.find_first_of(std::string{rest_[0], '\\', '\n'}, 1);
    if (end == std::string_view::npos || rest_[end] != rest_[0])
      return Fail(BadInput("a string is not closed, or has a backslash"));
    Value text{std::string(rest_.substr(1, end - 1))};
    rest_.remove_prefix(end + 1);
    return Constant(std::move(text));
  }

  Node Number() {
    const bool hexadecimal = rest_.starts_with("0x");
    const auto continues = [&](size_t i) {
      const bool sign = rest_[i] == '-' || rest_[i] == '+';
      return IsWordly(rest_[i]) || rest_[i] == '.' ||
             (sign && !hexadecimal && absl::ascii_tolower(rest_[i - 1]) == 'e');
    };
    size_t size = 1;
    while (size < rest_.size() && continues(size)) ++size;
    std::string digits(rest_.substr(0, size).substr(hexadecimal ? 2 : 0));
    std::erase(digits, '_');
    const char* const last = digits.data() + digits.size();
    const bool is_whole = hexadecimal || std::ranges::all_of(digits, absl::ascii_isdigit);
    int64_t whole = 0;
    double real = 0;
    const auto [end, error] =
        is_whole ? std::from_chars(digits.data(), last, whole, hexadecimal ? 16 : 10)
                 : std::from_chars(digits.data(), last, real);
    if (error != std::errc() || end != last)
      return Fail(BadInput("'{:.40}' is not a number of 64 bits", rest_.substr(0, size)));
    rest_.remove_prefix(size);
    return Constant(is_whole ? Value(whole) : Value(real));
  }

  std::string Name(std::string_view wanted) {
    const std::string_view text = Rest();
    std::string name(text.begin(), std::ranges::find_if_not(text, IsWordly));
    rest_.remove_prefix(IsName(name) ? name.size() : 0);
    if (!IsName(name)) Unexpected(wanted);
    return name;
  }

  std::string_view Rest() {
    while (!rest_.empty() && absl::ascii_isspace(rest_[0])) rest_.remove_prefix(1);
    return rest_;
  }

  bool Sees(std::string_view token) {
    return Rest().starts_with(token) &&
           (!IsWordly(token[0]) || rest_.size() == token.size() || !IsWordly(rest_[token.size()]));
  }

  bool Take(std::string_view token) {
    const bool seen = Sees(token);
    if (seen) rest_.remove_prefix(token.size());
    return seen;
  }

  void Expect(std::string_view token) {
    if (!Take(token)) Unexpected(fmt::format("'{}'", token));
  }

  void Unexpected(std::string_view wanted) {
    if (Sees("&&") || Sees("||") || Sees("!") || Sees("?"))
      Fail(BadInput("expressions are Python's: write and, or, not, and 'a if c else b'"));
    Fail(rest_.empty() ? BadInput("it ends where {} should follow", wanted)
                       : BadInput("{} should be where '{:.20}' is", wanted, rest_));
  }

  Node Fail(const Status& status) {
    status_.Update(status);
    rest_ = {};
    return {};
  }

  // What `parse` gives, one level further in.
  Node Nested(Node (Parser::*parse)()) {
    if (depth_ == kMaxNesting) return Fail(BadInput("it nests more than {} deep", kMaxNesting));
    ++depth_;
    Node node = (this->*parse)();
    --depth_;
    return node;
  }

  std::string_view rest_;
  Status status_;
  int depth_ = 0;
  bool comma_ = false;      // The last Elements ended in one.
  bool generated_ = false;  // The last Elements was a comprehension.
};

}  // namespace

bool IsName(std::string_view text) {
  return !text.empty() && !absl::ascii_isdigit(text[0]) && std::ranges::all_of(text, IsWordly) &&
         std::ranges::count(kKeywords, text) == 0;
}

StatusOr<Node> ParseSyntax(std::string_view text) {
  HONE_ASSIGN_OR_RETURN(std::vector<Node> nodes, Parser(text).Whole(false));
  return std::move(nodes.front());
}

StatusOr<std::vector<Node>> ParseTuple(std::string_view text) { return Parser(text).Whole(true); }

bool IsNegation(const Node& node) {
  if (node.kind != Kind::kChain || node.operators != std::vector{Operator::kSubtract}) return false;
  const Node& left = node.children[0];
  return left.kind == Kind::kConstant && left.constant.whole() != nullptr && !left.constant.truth();
}

}  // namespace hone::expression
