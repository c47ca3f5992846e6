// An expression's text as a tree.
#pragma once

#include "tuning/expression/functions.h"

namespace hone::expression {

// A run of operators of one precedence is one node, so that only brackets make a tree deep.
struct Node {
  enum class Kind {
    kConstant,
    kName,
    kList,
    kCall,
    kChain,        // Its children, joined from the left by `operators`.
    kComparisons,  // Likewise, as in a < b <= c.
    kAll,          // and
    kAny,          // or
    kNot,
    kChoice,         // The condition, then the values if true and if false.
    kComprehension,  // The element, then each kFor and each condition in order.
    kFor,            // Binds `name` to each element of its child.
  };

  Kind kind = Kind::kConstant;
  std::vector<Node> children = {};
  std::vector<Operator> operators = {};
  Value constant = {};
  Function function = nullptr;
  std::string name = {};
  int slot = 0;  // Of the name: in the scope from 0 up, or in a comprehension from -1 down.
};

inline constexpr size_t kMaxBytes = 16384;
inline constexpr int kMaxNesting = 64;

// Names are not yet given their slots, nor calls their functions.
StatusOr<Node> ParseSyntax(std::string_view text);

// The same, for values with commas between them.
StatusOr<std::vector<Node>> ParseTuple(std::string_view text);

// Whether it stands for -x, whose tree is that of 0 - x.
bool IsNegation(const Node& node);

bool IsName(std::string_view text);

}  // namespace hone::expression
