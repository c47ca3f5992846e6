#include "tuning/expression/functions.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <ranges>

namespace hone::expression {
namespace {

using Arguments = std::span<const Value>;

Arguments ElementsOf(const Value& value, Meter& meter) {
  if (value.list() == nullptr) meter.Fail("a function needs a list, and gets something else");
  return value.list() != nullptr && meter.Charge(std::ssize(*value.list())) ? *value.list()
                                                                            : Arguments();
}

double NumberOf(const Value& value, Meter& meter) {
  if (!value.is_number()) meter.Fail("a function needs a number, and gets something else");
  return value.number();
}

Value Range(Arguments arguments, Meter& meter) {
  std::array<int64_t, 3> bounds = {0, 0, 1};
  for (size_t i = 0; i < arguments.size(); ++i) {
    if (arguments[i].whole() == nullptr) return meter.Fail("range needs whole numbers");
    bounds.at(arguments.size() == 1 ? 1 : i) = *arguments[i].whole();
  }
  auto [next, end, step] = bounds;
  if (step == 0) return meter.Fail("a range's step is zero");
  Value::List list;
  while ((step > 0 ? next < end : next > end) && meter.Charge(1)) {
    list.emplace_back(next);
    if (__builtin_add_overflow(next, step, &next)) break;
  }
  return Value(std::move(list));
}

template <Operator kBetter>
Value Extreme(Arguments arguments, Meter& meter) {
  if (arguments.size() == 1) arguments = ElementsOf(arguments[0], meter);
  if (arguments.empty()) return meter.Fail("an empty list has no least or greatest element");
  return *std::ranges::min_element(arguments, [&](const Value& a, const Value& b) {
    return Apply(kBetter, a, b, meter).truth();
  });
}

template <Operator kOperator, int64_t kStart>
Value Fold(Arguments arguments, Meter& meter) {
  Value total(kStart);
  for (const Value& element : ElementsOf(arguments[0], meter))
    total = Apply(kOperator, total, element, meter);
  return total;
}

template <double (*kFunction)(double)>
Value Real(Arguments arguments, Meter& meter) {
  const double result = kFunction(NumberOf(arguments[0], meter));
  return std::isfinite(result) ? Value(result) : meter.Fail("a function has no finite value there");
}

template <double (*kRounding)(double)>
Value Rounded(Arguments arguments, Meter& meter) {
  if (arguments[0].whole() != nullptr) return arguments[0];
  const StatusOr<int64_t> whole = Real<kRounding>(arguments, meter).ToWhole();
  return whole.ok() ? Value(*whole) : meter.Fail(MessageOf(whole.status()));
}

Value Negated(const Value& value, Meter& meter) {
  return Apply(Operator::kSubtract, Value(), value, meter);
}

struct Entry {
  std::string_view name;
  size_t least;
  size_t most;
  Function function;
};

constexpr auto kFunctions = std::to_array<Entry>({
    {"abs", 1, 1,
     [](Arguments a, Meter& meter) {
       return NumberOf(a[0], meter) < 0 ? Negated(a[0], meter) : a[0];
     }},
    {"all", 1, 1,
     [](Arguments a, Meter& meter) {
       return Value(std::ranges::all_of(ElementsOf(a[0], meter), &Value::truth));
     }},
    {"any", 1, 1,
     [](Arguments a, Meter& meter) {
       return Value(std::ranges::any_of(ElementsOf(a[0], meter), &Value::truth));
     }},
    {"bool", 1, 1, [](Arguments a, Meter&) { return Value(a[0].truth()); }},
    {"cdiv", 2, 2,
     [](Arguments a, Meter& meter) {
       return Negated(Apply(Operator::kFloorDivide, Negated(a[0], meter), a[1], meter), meter);
     }},
    {"ceil", 1, 1, Rounded<::ceil>},
    {"cos", 1, 1, Real<::cos>},
    {"exp", 1, 1, Real<::exp>},
    {"float", 1, 1, [](Arguments a, Meter& meter) { return Value(NumberOf(a[0], meter)); }},
    {"floor", 1, 1, Rounded<::floor>},
    {"int", 1, 1, Rounded<::trunc>},
    {"len", 1, 1,
     [](Arguments a, Meter& meter) {
       return Value(a[0].text() != nullptr ? std::ssize(*a[0].text())
                                           : std::ssize(ElementsOf(a[0], meter)));
     }},
    {"list", 1, 1,
     [](Arguments a, Meter& meter) {
       ElementsOf(a[0], meter);
       return a[0];
     }},
    {"log", 1, 1, Real<::log>},
    {"log2", 1, 1, Real<::log2>},
    {"max", 1, SIZE_MAX, Extreme<Operator::kGreater>},
    {"min", 1, SIZE_MAX, Extreme<Operator::kLess>},
    {"pow", 2, 2,
     [](Arguments a, Meter& meter) { return Apply(Operator::kPower, a[0], a[1], meter); }},
    {"prod", 1, 1, Fold<Operator::kMultiply, 1>},
    {"range", 1, 3, Range},
    {"round", 1, 1, Rounded<::nearbyint>},
    {"sin", 1, 1, Real<::sin>},
    {"sqrt", 1, 1, Real<::sqrt>},
    {"sum", 1, 1, Fold<Operator::kAdd, 0>},
});

}  // namespace

StatusOr<Function> FunctionNamed(std::string_view name, size_t arguments) {
  if (name.starts_with("math.")) name.remove_prefix(5);
  const auto* const entry = std::ranges::find(kFunctions, name, &Entry::name);
  if (entry == kFunctions.end()) {
    return BadInput("'{:.40}' is not a function; there are {}", name,
                    fmt::join(kFunctions | std::views::transform(&Entry::name), ", "));
  }
  if (arguments < entry->least || arguments > entry->most)
    return BadInput("{} does not take {} arguments", name, arguments);
  return entry->function;
}

}  // namespace hone::expression
