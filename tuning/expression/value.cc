#include "tuning/expression/value.h"

#include <algorithm>
#include <cmath>
#include <compare>

namespace hone::expression {
namespace {

using enum Operator;

constexpr const char* kOverflow = "a whole number overflows 64 bits";

bool IsDivision(Operator op) { return op == kDivide || op == kFloorDivide || op == kModulo; }

Value OnReals(Operator op, double a, double b, Meter& meter) {
  if ((IsDivision(op) && b == 0) || (op == kPower && a == 0 && b < 0))
    return meter.Fail("it divides by zero", kDivisionByZero);
  const auto remainder = [&] {
    const double rest = std::fmod(a, b);
    return rest != 0 && (rest < 0) != (b < 0) ? rest + b : rest;
  };
  switch (op) {
    case kAdd: return Value(a + b);
    case kSubtract: return Value(a - b);
    case kMultiply: return Value(a * b);
    case kDivide: return Value(a / b);
    case kFloorDivide: return Value(std::round((a - remainder()) / b));
    case kModulo: return Value(remainder());
    case kPower: return Value(std::pow(a, b));
    default: return meter.Fail("an operator on bits needs whole numbers");
  }
}

bool PowerOverflows(int64_t base, int64_t exponent, int64_t& power) {
  for (power = 1; exponent > 0; exponent /= 2) {
    if (exponent % 2 == 1 && __builtin_mul_overflow(power, base, &power)) return true;
    if (exponent > 1 && __builtin_mul_overflow(base, base, &base)) return true;
  }
  return false;
}

Value Shifted(Operator op, int64_t a, int64_t bits, Meter& meter) {
  if (bits < 0) return meter.Fail("it shifts by a negative count");
  if (op == kShiftRight) return Value(a >> std::min<int64_t>(bits, 63));
  if (a == 0) return Value(a);
  return bits < 63 && a << bits >> bits == a ? Value(a << bits) : meter.Fail(kOverflow);
}

Value OnWholes(Operator op, int64_t a, int64_t b, Meter& meter) {
  if (op == kDivide || (IsDivision(op) && b == 0) || (op == kPower && b < 0))
    return OnReals(op, static_cast<double>(a), static_cast<double>(b), meter);
  int64_t result = 0;
  bool overflow = false;
  switch (op) {
    case kBitOr: return Value(a | b);
    case kBitXor: return Value(a ^ b);
    case kBitAnd: return Value(a & b);
    case kShiftLeft:
    case kShiftRight: return Shifted(op, a, b, meter);
    case kAdd: overflow = __builtin_add_overflow(a, b, &result); break;
    case kSubtract: overflow = __builtin_sub_overflow(a, b, &result); break;
    case kMultiply: overflow = __builtin_mul_overflow(a, b, &result); break;
    case kPower: overflow = PowerOverflows(a, b, result); break;
    default: {
      if (b == -1) return op == kModulo ? Value() : OnWholes(kMultiply, a, b, meter);
      const int64_t borrow = a % b != 0 && (a < 0) != (b < 0) ? 1 : 0;
      result = op == kModulo ? a % b + borrow * b : a / b - borrow;
    }
  }
  return overflow ? meter.Fail(kOverflow) : Value(result);
}

// Values of different types are unordered.
std::partial_ordering Compare(const Value& a, const Value& b, Meter& meter) {
  if (a.whole() != nullptr && b.whole() != nullptr) return *a.whole() <=> *b.whole();
  if (a.is_number() && b.is_number()) return a.number() <=> b.number();
  if (a.text() != nullptr && b.text() != nullptr && meter.Charge(std::ssize(*a.text())))
    return *a.text() <=> *b.text();
  if (a.list() == nullptr || b.list() == nullptr || !meter.Charge(std::ssize(*a.list())))
    return std::partial_ordering::unordered;
  return std::lexicographical_compare_three_way(
      a.list()->begin(), a.list()->end(), b.list()->begin(), b.list()->end(),
      [&](const Value& x, const Value& y) { return Compare(x, y, meter); });
}

bool Holds(const Value& whole, const Value& part, Meter& meter) {
  if (whole.text() != nullptr && part.text() != nullptr) {
    return meter.Charge(std::ssize(*whole.text()) * (std::ssize(*part.text()) + 1)) &&
           whole.text()->find(*part.text()) != std::string::npos;
  }
  if (whole.list() == nullptr) return meter.Fail("'in' needs a list, or two strings").truth();
  return meter.Charge(std::ssize(*whole.list())) &&
         std::ranges::any_of(*whole.list(), [&](const Value& element) {
           return std::is_eq(Compare(element, part, meter));
         });
}

Value Comparison(Operator op, const Value& a, const Value& b, Meter& meter) {
  if (op == kIn || op == kNotIn) return Value(Holds(b, a, meter) == (op == kIn));
  const std::partial_ordering order = Compare(a, b, meter);
  if (op == kEqual || op == kUnequal) return Value(std::is_eq(order) == (op == kEqual));
  if (order == std::partial_ordering::unordered && !(a.is_number() && b.is_number()))
    return meter.Fail("it orders values of different types");
  if (op == kLess || op == kAtMost)
    return Value(op == kLess ? std::is_lt(order) : std::is_lteq(order));
  return Value(op == kGreater ? std::is_gt(order) : std::is_gteq(order));
}

Value ElementOf(const Value::List& list, size_t index) { return list[index]; }
Value ElementOf(const std::string& text, size_t index) { return Value(text.substr(index, 1)); }

// `b` is `same` if it is of the type of `a`.
template <typename Sequence>
Value OnSequence(Operator op, const Sequence& a, const Value& b, const Sequence* same,
                 Meter& meter) {
  const int64_t size = std::ssize(a);
  if (op == kIndex && b.whole() != nullptr) {
    if (*b.whole() < -size || *b.whole() >= size) return meter.Fail("an index is out of range");
    return ElementOf(a, (*b.whole() + size) % size);
  }
  Sequence result;
  const auto append = [&](const Sequence& part) {
    if (meter.Charge(std::ssize(part) + 1)) result.insert(result.end(), part.begin(), part.end());
  };
  if (op == kAdd && same != nullptr) {
    append(a);
    append(*same);
  } else if (op == kMultiply && b.whole() != nullptr) {
    for (int64_t i = 0; i < *b.whole() && meter.ok(); ++i) append(a);
  } else {
    return meter.Fail("a list or a string can only be joined, repeated or indexed");
  }
  return Value(std::move(result));
}

}  // namespace

double Value::number() const {
  if (whole() != nullptr) return static_cast<double>(*whole());
  return real() != nullptr ? *real() : 0;
}

bool Value::truth() const {
  if (is_number()) return number() != 0;
  return text() != nullptr ? !text()->empty() : !list()->empty();
}

std::string Value::Spelling() const {
  if (whole() != nullptr) return std::to_string(*whole());
  if (!is_number()) return text() != nullptr ? *text() : "a list";
  const std::string shortest = fmt::format("{}", *real());
  return shortest.find_first_of(".en") == std::string::npos ? shortest + ".0" : shortest;
}

StatusOr<int64_t> Value::ToWhole() const {
  if (whole() != nullptr) return *whole();
  if (real() != nullptr && std::abs(*real()) < 0x1p63 && *real() == std::floor(*real()))
    return static_cast<int64_t>(*real());
  return BadInput("it gives {:.40}, which is not a whole number", Spelling());
}

Value Apply(Operator op, const Value& a, const Value& b, Meter& meter) {
  if (op <= kNotIn) return Comparison(op, a, b, meter);
  if (a.is_number() && b.is_number() && op != kIndex) {
    return a.whole() != nullptr && b.whole() != nullptr
               ? OnWholes(op, *a.whole(), *b.whole(), meter)
               : OnReals(op, a.number(), b.number(), meter);
  }
  if (a.list() != nullptr) return OnSequence(op, *a.list(), b, b.list(), meter);
  if (a.text() != nullptr) return OnSequence(op, *a.text(), b, b.text(), meter);
  if (op == kMultiply) return Apply(op, b, a, meter);
  return meter.Fail(op == kIndex ? "it indexes a number"
                                 : "it mixes a number with a list or a string");
}

}  // namespace hone::expression
