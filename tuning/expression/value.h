// The values of expressions, and Python's operators on them.
#pragma once

#include <memory>
#include <span>
#include <string>
#include <variant>
#include <vector>

#include "base/status.h"

namespace hone::expression {

// A whole number, a float, a string or a list. True and False count as 1 and 0. Cheap to copy.
class Value {
 public:
  using List = std::vector<Value>;

  Value() = default;
  explicit Value(int64_t whole) : content_(whole) {}
  explicit Value(bool truth) : content_(Boolean{int64_t{truth}}) {}
  explicit Value(double real) : content_(real) {}
  explicit Value(std::string text) : content_(std::make_shared<const Compound>(std::move(text))) {}
  explicit Value(List list) : content_(std::make_shared<const Compound>(std::move(list))) {}

  // Each is null if the value is of another type.
  const int64_t* whole() const {
    return is_boolean() ? &std::get_if<Boolean>(&content_)->whole : std::get_if<int64_t>(&content_);
  }
  const double* real() const { return std::get_if<double>(&content_); }
  const std::string* text() const { return std::get_if<std::string>(compound()); }
  const List* list() const { return std::get_if<List>(compound()); }

  bool is_boolean() const { return std::holds_alternative<Boolean>(content_); }
  bool is_number() const { return compound() == nullptr; }
  double number() const;  // Zero if it is none.
  bool truth() const;

  // As source would write it; a string has no quotes.
  std::string Spelling() const;

  // Also takes a float that has no fraction.
  StatusOr<int64_t> ToWhole() const;

 private:
  struct Boolean {
    int64_t whole;
  };
  using Compound = std::variant<std::string, List>;

  const Compound* compound() const {
    const auto* shared = std::get_if<std::shared_ptr<const Compound>>(&content_);
    return shared == nullptr ? nullptr : shared->get();
  }

  std::variant<int64_t, Boolean, double, std::shared_ptr<const Compound>> content_;
};

// One evaluation's work and first error. After an error, results mean nothing and loops end.
class Meter {
 public:
  // An operation is a step, and so is each element or character that it makes or looks at.
  static constexpr int64_t kMaxSteps = 1'000'000;

  bool Charge(int64_t steps) {
    if (steps > left_) Fail("it takes more than a million steps");
    left_ -= ok() ? steps : 0;
    return ok();
  }

  Value Fail(std::string_view cause, Code code = Code::kInvalidArgument) {
    if (ok()) status_ = Status(code, std::string(cause));
    return {};
  }

  bool ok() const { return status_.ok(); }
  const Status& status() const { return status_; }
  int64_t spent() const { return kMaxSteps - left_; }

 private:
  int64_t left_ = kMaxSteps;
  Status status_;
};

// A division by zero has this code, and every other error kInvalidArgument.
inline constexpr Code kDivisionByZero = Code::kOutOfRange;

// clang-format off
enum class Operator {
  kLess, kAtMost, kGreater, kAtLeast, kEqual, kUnequal, kIn, kNotIn,
  kBitOr, kBitXor, kBitAnd, kShiftLeft, kShiftRight,
  kAdd, kSubtract, kMultiply, kDivide, kFloorDivide, kModulo, kPower, kIndex,
};
// clang-format on

// Whole numbers have 64 bits, and to overflow them is an error.
Value Apply(Operator op, const Value& a, const Value& b, Meter& meter);

}  // namespace hone::expression
