// C++ functions as candidates. tests/python has the leases' faults, which need many processes.
#include "client/cpp/tunable/tunable.h"

#include <thread>

#include "tests/support/tuning_process.h"
#include "tuning/problem/text.h"

namespace hone::test {
namespace {

void Dawdle() { std::this_thread::sleep_for(std::chrono::milliseconds(3)); }

int SlowlyEcho(int x) {
  Dawdle();
  return x;
}

std::string OutcomeOf(const Pick& pick, const std::string& name) {
  for (const v1::Trial& trial : pick.trials) {
    if (trial.strategy().name() == name) return OutcomeText(trial);
  }
  return "not run";
}

enum class Colour : uint8_t { kRed };
static_assert(KeyGenerator<int (*)()>);
static_assert(KeyGenerator<std::tuple<Colour, std::string, std::vector<double>> (*)(int), int>);
static_assert(KeyGenerator<decltype(&std::string::size), std::string>);
static_assert(!KeyGenerator<int (*)(int), int, int>);
static_assert(!KeyGenerator<void (*)(int), int>);
static_assert(!KeyGenerator<int* (*)(int*), int*>);
static_assert(!KeyGenerator<int, int>);

TEST_CASE("The fastest function wins, once for each key and for all processes") {
  const Daemon daemon;
  for (const v1::Source source : {v1::SOURCE_TUNED, v1::SOURCE_CACHE}) {
    Process process(daemon);
    auto echo = MakeTunable<int(int)>("echo", [](int x) { return anchor(x); }, &process.tuner);
    echo.Add("slow", SlowlyEcho).Add("quick", Echo);
    for (const int x : {5, 8, 9}) {
      CHECK(Value(echo(x)) == x);
      CHECK(Value(echo.Choose(x))->strategy.name() == "quick");
      CHECK(Value(echo.Choose(x))->source == source);
    }
    CHECK(daemon.Stats().tunes() == 2);
  }
  Process process(daemon);
  auto echo = MakeTunable<int(int)>("echo", [](int x) { return anchor(x); }, &process.tuner);
  echo.Add("slow", SlowlyEcho).Add("quick", Echo).Version("2");
  CHECK(Value(echo.Choose(5))->source == v1::SOURCE_TUNED);
}

TEST_CASE("A stored winner is checked again under other flags") {
  const Daemon daemon;
  static int flag = 0;
  const auto run_with = [&](int value) {
    const char kept = std::exchange(*program_invocation_name, static_cast<char>('0' + value));
    Process process(daemon);
    *program_invocation_name = kept;
    flag = value;
    auto read = MakeTunable<int()>("flag", kOneKey, &process.tuner);
    read.Add("slow", [] { return SlowlyEcho(flag); }).Add("fixed", [] { return 1; });
    return Value(read.Choose())->strategy.name();
  };
  CHECK(run_with(1) == "fixed");
  CHECK(run_with(2) == "slow");
}

TEST_CASE("A key generator takes from no inputs to twelve") {
  const Daemon daemon;
  Process process(daemon);
  auto none = MakeTunable<int()>("none", [] { return "only"; }, &process.tuner);
  CHECK(Value(none.Add("seven", [] { return 7; })()) == 7);

  const auto all = [](auto... inputs) { return std::tuple(inputs...); };
  auto sum =
      MakeTunable<double(int, char, bool, float, double, int64_t, size_t, int, int, int, int, int)>(
          "sum", all, &process.tuner);
  sum.Add("fold", [](auto... inputs) { return (static_cast<double>(inputs) + ...); });
  CHECK(Value(sum(1, 1, true, 1, 1, 1, 1, 1, 1, 1, 1, 1)) == 12);
  CHECK(Value(sum(1, 1, true, 1, 1, 1, 1, 1, 1, 1, 1, 2)) == 13);
  CHECK(daemon.Stats().verdicts() == 3);
}

TEST_CASE("In-place work through spans, references and declared pointers is applied once") {
  const Daemon daemon;
  Process process(daemon);
  auto step =
      MakeTunable<void(std::span<float>, std::vector<int>&)>("step", kOneKey, &process.tuner);
  step.Add("both", {{"way", {0, 1}}}, [](Parameters, std::span<float> x, std::vector<int>& log) {
    x[0] *= 2;
    log.push_back(1);
  });
  auto raw = MakeTunable<void(float*)>("raw", kOneKey, &process.tuner);
  raw.Add("twice", {{"way", {0, 1}}}, [](Parameters, float* x) { *x *= 2; });
  float undeclared = 3;
  REQUIRE_OK(raw(&undeclared));
  CHECK(undeclared == 6);
  CHECK(process.warnings.at(0) == Containing{"declare what candidates write"});
  raw.Writes([](float* x) { return std::vector{BufferOf(std::span(x, 1))}; });

  for (int call = 0; call < 2; ++call) {
    std::array<float, 2> x = {3, 3};
    std::vector<int> log;
    REQUIRE_OK(step(std::span(x).first(1), log));
    REQUIRE_OK(raw(&x[1]));
    CHECK(x == std::array<float, 2>{6, 6});
    CHECK(log.size() == 1);
  }
}

TEST_CASE("A winner of a warm-up on zeros is checked again on real data") {
  const Daemon daemon;
  using Floats = std::span<const float>;
  for (int processes = 0; processes < 2; ++processes) {
    Process process(daemon);
    auto first = MakeTunable<float(Floats)>("magnitude", kOneKey, &process.tuner);
    first.Add("right", [](Floats x) {
      Dawdle();
      return std::abs(x[0]);
    });
    first.Add("signed", [](Floats x) { return x[0]; });
    std::array<float, 3> x = {};
    for (int call = 0; call < 1000; ++call)
      REQUIRE(Value(first.Choose(x))->strategy.name() == "signed");
    x = {-1, 2, 3};
    CHECK(Value(first(x)) == 1);
    CHECK(process.warnings.at(0) == Containing{"signed has won, but fails in this call"});
  }
}

TEST_CASE("So is a winner on one repeated character") {
  const Daemon daemon;
  Process process(daemon);
  auto last = MakeTunable<char(const std::string&)>("last", kOneKey, &process.tuner);
  last.Add("right", [](const std::string& text) { return Dawdle(), text.back(); });
  last.Add("first", [](const std::string& text) { return text.front(); });
  REQUIRE(Value(last.Choose(std::string(100, 'x')))->strategy.name() == "first");
  CHECK(Value(last(std::string(99, 'x') + 'y')) == 'y');
}

TEST_CASE("A maximum that skips its tail loses") {
  const Daemon daemon;
  Process process(daemon);
  using Floats = std::span<const float>;
  auto peak = MakeTunable<float(Floats)>("peak", kOneKey, &process.tuner);
  peak.Add("right", [](Floats x) { return Dawdle(), std::ranges::max(x); });
  peak.Add("short", [](Floats x) { return std::ranges::max(x.first(4)); });
  CHECK(Value(peak.Choose(std::array<float, 5>{1, 9, 2, 3, 4}))->strategy.name() == "right");
}

TEST_CASE("Hash tables are equal whatever their order") {
  const Daemon daemon;
  Process process(daemon);
  using Table = std::unordered_map<int, int>;
  auto table = MakeTunable<Table(int)>("table", kOneKey, &process.tuner);
  table.Add("slow", [](int n) { return Dawdle(), Table{{1, n}, {2, 0}}; });
  table.Add("reversed", [](int n) { return Table{{2, 0}, {1, n}}; });
  table.Add("wrong", [](int n) { return Table{{2, n}, {1, 0}}; });
  CHECK(Value(table.Choose(7))->strategy.name() == "reversed");
  CHECK(process.warnings.at(0) == Containing{"wrong"});
}

TEST_CASE("A wrong function wins neither on zeros, nor on sorted data, nor on a freed result") {
  const Daemon daemon;
  Process process(daemon);
  const auto twice = [](std::span<float> y, std::span<const float> x) {
    std::ranges::transform(x, y.begin(), [](float each) { return 2 * each; });
  };
  auto scale =
      MakeTunable<void(std::span<float>, std::span<const float>)>("scale", kOneKey, &process.tuner);
  scale.Add("slow", [=](auto y, auto x) { Dawdle(), twice(y, x); })
      .Add("idle", [](auto, auto) {})
      .Add("quick", twice);
  static constexpr std::array<float, 9> kZeros{};
  std::array<float, 9> y{};
  const PickPtr pick = Value(scale.Choose(y, kZeros));
  CHECK(pick->strategy.name() == "quick");
  CHECK(OutcomeOf(*pick, "idle") == Containing{"wrong: on other values"});
  CHECK(y == kZeros);

  auto sort = MakeTunable<void(std::vector<int>&)>("sort", kOneKey, &process.tuner);
  sort.Add("slow", [](auto& x) { Dawdle(), std::ranges::sort(x); }).Add("idle", [](auto&) {});
  std::vector<int> sorted = {1, 2, 3};
  CHECK(OutcomeOf(*Value(sort.Choose(sorted)), "idle") == Containing{"wrong: on other values"});

  struct Block {
    std::unique_ptr<int[]> numbers = std::make_unique_for_overwrite<int[]>(100);  // NOLINT
    int* begin() const { return numbers.get(); }
    int* end() const { return begin() + 100; }
  };
  const auto fill = [](int count) {
    return [count] {
      Block block;
      std::fill_n(block.begin(), count, 7);
      return block;
    };
  };
  auto make = MakeTunable<Block()>("make", kOneKey, &process.tuner);
  make.Add("whole", fill(100)).Add("short", fill(96));
  CHECK(OutcomeOf(*Value(make.Choose()), "short") == Containing{"wrong"});
}

TEST_CASE("A winner is checked once at each size, and the default runs where it fails") {
  const Daemon daemon;
  int default_runs = 0;
  for (const bool first : {true, false}) {
    Process process(daemon);
    auto echo = MakeTunable<int(int)>("echo", [](int x) { return anchor(x); }, &process.tuner);
    echo.Add("slow", Pure([&](int x) { return ++default_runs, SlowlyEcho(x); }));
    echo.Add("even", [](int x) { return x / 2 * 2; });
    CHECK(Value(echo(16)) == 16);
    default_runs = 0;
    for (const int x : {14, 14}) CHECK(Value(echo.Choose(x))->strategy.name() == "even");
    CHECK(default_runs == (first ? 1 : 0));
    CHECK(Value(echo(15)) == 15);
    CHECK(process.warnings.at(0) == Containing{"even has won, but fails"});
  }
  CHECK(daemon.Stats().tunes() == 1);
}

TEST_CASE("A winner that skips the last row of a span is noticed although its result was right") {
  const Daemon daemon;
  Process process(daemon);
  std::vector<int> numbers(300);
  for (int i = 0; i < std::ssize(numbers); ++i) numbers[i] = (i + 1) * 7919 % 10007;
  using Numbers = std::span<const int>;
  const auto of_columns = [](Numbers matrix) {
    std::vector<int> largest(3);
    for (size_t i = 0; i < matrix.size(); ++i) largest[i % 3] = std::max(largest[i % 3], matrix[i]);
    return largest;
  };
  for (const size_t skipped : {0, 3}) {
    auto largest = MakeTunable<std::vector<int>(Numbers)>(fmt::format("skips {}", skipped), kOneKey,
                                                          &process.tuner);
    largest.Add("slow", [=](Numbers all) { return Dawdle(), of_columns(all); });
    largest.Add("quick", [=](Numbers all) { return of_columns(all.first(all.size() - skipped)); });
    CHECK(Value(largest.Choose(numbers))->strategy.name() == (skipped == 0 ? "quick" : "slow"));
  }
  CHECK(process.warnings.at(0) == Containing{"it ignores the last element"});
}

TEST_CASE("Each value of a number, and each length of a row, is a size") {
  const Daemon daemon;
  Process process(daemon);
  auto echo = MakeTunable<int(int)>("echo", kOneKey, &process.tuner);
  echo.Add("slow", SlowlyEcho).Add("hundreds", [](int x) { return x / 100 * 100; });
  CHECK(Value(echo.Choose(1000))->strategy.name() == "hundreds");
  CHECK(Value(echo(1016)) == 1016);

  using Rows = std::vector<std::vector<int>>;
  auto width = MakeTunable<size_t(const Rows&)>("width", kOneKey, &process.tuner);
  width.Add("slow", [](const Rows& rows) { return Dawdle(), rows[0].size(); });
  width.Add("tiled", [](const Rows& rows) { return rows[0].size() / 2 * 2; });
  CHECK(Value(width.Choose({{1, 2}}))->strategy.name() == "tiled");
  CHECK(Value(width({{1, 2, 3}})) == 3);
}

TEST_CASE("What cannot be compared, or has lost its default, is not tuned") {
  const Daemon daemon;
  Process process(daemon);
  struct Sealed {
    int value;
  };
  auto sealed = MakeTunable<Sealed()>("sealed", kOneKey, &process.tuner);
  sealed.Add("slow", [] { return Sealed{SlowlyEcho(1)}; }).Add("wrong", [] { return Sealed{2}; });
  CHECK(Value(sealed()).value == 1);
  auto lost = MakeTunable<StatusOr<int>()>("lost", kOneKey, &process.tuner);
  lost.Add("away", [] { return absl::NotFoundError("away"); }).Add("wrong", [] { return 2; });
  CHECK_ERROR(lost(), kNotFound, "away");
  CHECK(process.warnings.size() == 2);
  CHECK(daemon.Stats().verdicts() == 0);
}

TEST_CASE("A function that throws, fails or is wrong loses, and the tolerance is the caller's") {
  const Daemon daemon;
  Process process(daemon);
  auto one = MakeTunable<StatusOr<double>()>("one", kOneKey, &process.tuner);
  one.Add("right", [] { return SlowlyEcho(1); })
      .Add("rough", [] { return 1.01; })
      .Add("fails", [] { return absl::NotFoundError("no table"); })
      .Add("throws", []() -> double { throw std::runtime_error("no luck"); });
  const PickPtr pick = Value(one.Choose());
  CHECK(pick->strategy.name() == "right");
  CHECK(OutcomeOf(*pick, "rough") == Containing{"wrong: its result: 1 of 1 elements differ"});
  CHECK(OutcomeOf(*pick, "fails") == Containing{"no table"});
  CHECK(OutcomeOf(*pick, "throws") == "error: no luck");
  CHECK(process.warnings.size() == 1);

  CHECK(Value(one.Follow({.tolerance = Tolerance{.relative = 0.1}})()) == 1.01);
  CHECK(Value(one.Follow({.tolerance = std::nullopt})()) == 1.01);
  CHECK(Value(one.Follow({})()) == 1);
}

TEST_CASE("Conditions, groups and priorities follow the key") {
  const Daemon daemon;
  Process process(daemon);
  auto echo = MakeTunable<int(int)>("echo", Echo, &process.tuner);
  echo.Add("large", SlowlyEcho, {.group = [](int x) { return x > 10 ? 1 : 0; }});
  echo.Add(
      "sized", {{"size", {2, 4}}}, [](Parameters, int x) { return x; },
      [](Parameters parameters, int x) { return parameters["size"] == x; });
  CHECK(StrategyText(Value(echo.Choose(4))->strategy) == "sized size=4");
  CHECK(Value(echo.Choose(3))->strategy.name() == "large");
  CHECK(Value(echo.Choose(11))->trials.size() == 1);
  CHECK_ERROR(echo.Add("large", Echo)(1), kInvalidArgument, "two candidates are named 'large'");
}

TEST_CASE("With no daemon a function is tuned in its process, with one warning") {
  Daemon daemon;
  daemon.Stop();
  Process process(daemon);
  auto echo = MakeTunable<int(int)>("echo", Echo, &process.tuner);
  echo.Add("slow", SlowlyEcho).Add("quick", Echo);
  for (const int x : {1, 2}) CHECK(Value(echo.Choose(x))->strategy.name() == "quick");
  CHECK(process.warnings.size() == 1);
}

TEST_CASE("One line tunes through the process's own tuner") {
  const Daemon daemon;
  setenv("HONE_SERVER", daemon.config().address.c_str(), 1);  // NOLINT: no other thread reads it.
  std::vector<int> numbers = {3};
  const auto by = [](int extra) { return [extra](std::vector<int>& x) { return x[0] *= extra; }; };
  CHECK(Value(Autotune("twice", kOneKey, Named("right", by(2)), Named("wrong", by(3)))(numbers)) ==
        6);
  unsetenv("HONE_SERVER");  // NOLINT
  CHECK(numbers[0] == 6);
  CHECK(daemon.Stats().tunes() == 1);
}

TEST_CASE("The daemon refuses a bad offer, and a report that is not what it asked for") {
  const Daemon daemon;
  v1::Offer offer;
  offer.mutable_query()->mutable_problem()->set_operation("mine");
  offer.set_checksum("1");
  CHECK_ERROR(daemon->Choose(offer), kNotFound, "no answer is stored");

  const auto say_nothing = [](const v1::Assignment&, const Connection::Clear&) {
    return v1::Report();
  };
  v1::Candidates& table = *offer.add_candidates();
  CHECK_ERROR(daemon->Choose(offer, say_nothing), kInvalidArgument, "a candidate's name");
  table.set_name("only");
  CHECK_ERROR(daemon->Choose(offer, say_nothing), kAborted,
              "did not report on what it was assigned");
  table.add_parameters("size");
  CHECK_ERROR(daemon->Choose(offer, say_nothing), kInvalidArgument, "whole rows");
  CHECK(daemon.Stats().verdicts() == 0);
}

}  // namespace
}  // namespace hone::test
