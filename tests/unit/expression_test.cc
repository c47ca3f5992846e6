#include "tuning/expression/expression.h"

#include "tests/support/check.h"
#include "tuning/expression/element.h"
#include "tuning/family/configurations.h"
#include "tuning/family/plan.h"

namespace hone::test {
namespace {

std::string Evaluated(const std::string& text) {
  return Value(Expression::ValueOf(text)).Spelling();
}

Configurations Lattice(int axes, int size, const std::vector<std::string>& conditions) {
  Names names;
  for (int i = 0; i < axes; ++i) names.emplace_back(1, static_cast<char>('a' + i));
  std::vector<Expression> parsed;
  std::ranges::transform(conditions, std::back_inserter(parsed), [&](const std::string& text) {
    return Value(Expression::Parse(text, names));
  });
  const Configurations::Axis axis{
      *Value(Expression::ValueOf(fmt::format("range({})", size))).list()};
  return {{}, std::vector(axes, axis), parsed};
}

TEST_CASE("Expressions mean what they do in Python") {
  const std::map<std::string, std::string> cases = {
      {"7 / 2", "3.5"},
      {"4 / 2", "2.0"},
      {"-7 // 2", "-4"},
      {"-7 % 3", "2"},
      {"7 % -3", "-2"},
      {"7.5 % -2", "-0.5"},
      {"7.5 // 2", "3.0"},
      {"-2 ** 2", "-4"},
      {"2 ** 3 ** 2", "512"},
      {"2 ** -1", "0.5"},
      {"1 + 2 * 3 - 4", "3"},
      {"1 << 4 | 3 & ~1 ^ 8", "26"},
      {"3 > 2 > 1", "1"},
      {"1 < 3 < 2", "0"},
      {"1 == 1.0", "1"},
      {"0 or 5", "5"},
      {"0 and 1 // 0", "0"},
      {"not 1 == 2", "1"},
      {"1 if 0 else 2 if 1 else 3", "2"},
      {"True + True", "2"},
      {"2 not in (1, 3)", "1"},
      {"'b' in 'abc'", "1"},
      {"'a' == 1", "0"},
      {"\"x\" * 2 + 'y'", "xxy"},
      {"([1, 2] + list(range(8, 0, -3)))[-1]", "2"},
      {"len((1,))", "1"},
      {"max([2**i for i in range(5) if i != 4])", "8"},
      {"sum(i * j for i in range(4) for j in range(i))", "11"},
      {"[[i for i in range(i)] for i in [3]][0][2]", "2"},
      {"min(3, 1.5, 2)", "1.5"},
      {"cdiv(9, 4)", "3"},
      {"math.ceil(2.1) + round(2.5) + int(-1.9)", "4"},
      {"1_000 + 0x1e+1 + 1e-1", "1031.1"},
      {"[1, 2] < [1, 3]", "1"}};
  for (const auto& [text, expected] : cases) {
    INFO(text);
    CHECK(Evaluated(text) == expected);
  }
}

TEST_CASE("A bad expression is refused with its cause") {
  const std::map<std::string, std::string> cases = {{"", "ends where a value"},
                                                    {"1 +", "ends where"},
                                                    {"(1", "')'"},
                                                    {"1 2", "an operator"},
                                                    {"a", "a is unknown"},
                                                    {"1 && 1", "Python's"},
                                                    {"open('x')", "not a function"},
                                                    {"__import__('os')", "not a function"},
                                                    {"max()", "does not take 0"},
                                                    {"1 // 0", "divides by zero"},
                                                    {"2 ** 64", "overflows"},
                                                    {"1 << 63", "overflows"},
                                                    {"99999999999999999999", "64 bits"},
                                                    {"[1][1]", "out of range"},
                                                    {"1 < 'a'", "different types"},
                                                    {"'a", "not closed"},
                                                    {"[i for i in 3]", "needs a list"},
                                                    {"[i for i in [1]] + [i]", "i is unknown"}};
  for (const auto& [text, cause] : cases)
    CHECK_ERROR(Expression::ValueOf(text), kInvalidArgument, cause);
}

TEST_CASE("An expression's size and nesting and work are bounded") {
  CHECK_ERROR(Expression::ValueOf(std::string(20'000, '1')), kInvalidArgument, "longer than");
  for (const char opener : {'(', '[', '-'})
    CHECK_ERROR(Expression::ValueOf(std::string(9000, opener)), kInvalidArgument, "nests");
  for (const char* text : {"range(10**12)", "[0] * 10**12", "'' * 10**12",
                           "[0 for i in range(9999) for j in range(9999)]",
                           "[[[0] * 999] * 999] * 999 == [[[0] * 999] * 999] * 999"})
    CHECK_ERROR(Expression::ValueOf(text), kInvalidArgument, "million steps");
  std::string sum = "0";
  for (int i = 0; i < 8000; ++i) sum += "+1";
  CHECK(Evaluated(sum) == "8000");
}

TEST_CASE("A scalar must fit its type") {
  CHECK(ValueOf<int8_t>(Value(ScalarBytes("-128", v1::DTYPE_I8)).data()) == -128);
  CHECK(ValueOf<uint16_t>(Value(ScalarBytes("1", v1::DTYPE_BF16)).data()) == 0x3f80);
  CHECK(ValueOf<uint16_t>(Value(ScalarBytes("1", v1::DTYPE_F16)).data()) == 0x3c00);
  CHECK_ERROR(ScalarBytes("128", v1::DTYPE_I8), kInvalidArgument, "does not fit i8");
  CHECK_ERROR(ScalarBytes("-1", v1::DTYPE_U64), kInvalidArgument, "does not fit u64");
  CHECK_ERROR(ScalarBytes("1.5", v1::DTYPE_I32), kInvalidArgument, "not a whole number");
}

TEST_CASE("Counting prunes and does not visit what no condition looks at") {
  CHECK(Value(Lattice(9, 100, {"a < b"}).Count(1'000'000)) == 4950 * 100'000'000'000'000);
  CHECK(
      Value(Lattice(6, 100, {"a == b", "b == c", "c == d", "d == e", "e == f"}).Count(1'000'000)) ==
      100);
  CHECK(Value(Lattice(2, 4, {"a % b == 0"}).Count(1000)) == 8);  // None where b is zero.
  CHECK(Value(Lattice(0, 1, {"False"}).Count(1000)) == 0);
  CHECK_ERROR(Lattice(4, 100, {"a + b + c + d < 0"}).Count(1000), kResourceExhausted, "too long");
}

TEST_CASE("A large space is sampled whether it is dense or sparse") {
  for (const Configurations& space :
       {Lattice(8, 50, {"a > b"}), Lattice(8, 50, {"a == b == 7", "c == d == 9", "e == 1"})}) {
    const Configurations::Sample sample = Value(space.List(1000, 100));
    CHECK(!sample.complete);
    CHECK(sample.points.size() > 50);
    CHECK(std::ranges::all_of(sample.points,
                              [&](const auto& point) { return Value(space.Meets(point)); }));
  }
  CHECK(Value(Lattice(2, 10, {"a > b"}).List(1000, 45)).points.size() == 45);
}

}  // namespace
}  // namespace hone::test
