// Trials see a C++ function's arguments as the real call does.
#include <numeric>

#include "tests/support/tuning_process.h"

namespace hone::test {
namespace {

using Numbers = std::vector<int>;

// A rival with nothing to do beats it.
auto Slowed(auto function) {
  return [function]<typename... Given>(Given&&... given) {
    usleep(2000);
    return function(std::forward<Given>(given)...);
  };
}

TEST_CASE("Trials leave what points into a container valid") {
  const Daemon daemon;
  Process process(daemon);
  using Sums = std::map<int, int>;
  auto tidy = MakeTunable<void(Sums&, std::vector<int>&)>("tidy", kOneKey, &process.tuner);
  tidy.Add("in place", [](Sums& sums, std::vector<int>& x) { sums.erase(x[0]++); });
  tidy.Add("anew", [](Sums& sums, std::vector<int>& x) {
    sums.erase(x[0] + usleep(2000));
    x = std::vector{x[0] + 1};
  });
  Sums sums = {{1, 10}, {2, 20}, {3, 30}};
  std::vector x = {2};
  const std::array places = {&sums[1], &sums[3], x.data()};
  REQUIRE_OK(tidy(sums, x));
  CHECK(sums == Sums{{1, 10}, {3, 30}});
  CHECK(places == std::array{&sums[1], &sums[3], x.data()});
  CHECK(daemon.Stats().verdicts() == 1);
}

TEST_CASE("A winner is checked again when its arguments overlap") {
  const Daemon daemon;
  Process process(daemon);
  const auto through_copy = [](std::span<const int> x, auto&& y) {
    usleep(2000);
    std::ranges::reverse_copy(std::vector(x.begin(), x.end()), y.begin());
  };
  const auto directly = [](std::span<const int> x, auto&& y) {
    for (size_t i = 0; i < x.size(); ++i) y[i] = x[x.size() - 1 - i];
  };
  const auto check = [&]<typename Output>(const char* name, const char* warning) {
    auto reverse = MakeTunable<void(std::span<const int>, Output)>(name, kOneKey, &process.tuner);
    reverse.Add("copying", through_copy).Add("directly", directly);
    std::vector x = {1, 2, 3, 4};
    std::vector y = {5, 6, 7, 8};
    CHECK(Value(reverse.Choose(x, y))->strategy.name() == "directly");
    REQUIRE_OK(reverse(x, x));
    CHECK(x == std::vector{4, 3, 2, 1});
    CHECK(process.warnings.back() == Containing{warning});
  };
  check.operator()<std::span<int>>("spans", "has won, but fails in this call");
  check.operator()<std::vector<int>&>("vector", "another argument shares its memory");
}

TEST_CASE("An argument that lies inside another is seen there") {
  const Daemon daemon;
  Process process(daemon);
  const auto check = [&]<typename Table>(const char* name, Table table, auto first_of) {
    const auto subtract = [first_of](Table& from, const Numbers& amounts) {
      for (int& value : first_of(from)) value -= amounts[0];
    };
    const auto hoisted = [subtract](Table& from, const Numbers& amounts) {
      subtract(from, Numbers(amounts));
    };
    auto reduce = MakeTunable<void(Table&, const Numbers&)>(name, kOneKey, &process.tuner);
    reduce.Add("plain", Slowed(subtract)).Add("hoisted", hoisted);
    first_of(table) = {3, 5};
    CHECK(Value(reduce.Choose(table, {3, 5}))->strategy.name() == "hoisted");
    REQUIRE_OK(reduce(table, first_of(table)));
    CHECK(first_of(table) == Numbers{0, 5});
  };
  struct Image {
    int64_t width;
    Numbers pixels;
    bool operator==(const Image&) const = default;
  };
  check("rows", std::vector<Numbers>(3), [](auto& rows) -> auto& { return rows[1]; });
  check("map", std::map<int, Numbers>(), [](auto& rows) -> auto& { return rows[1]; });
  check("struct", Image{}, [](auto& image) -> auto& { return image.pixels; });
}

TEST_CASE("A container that a function also names as a global is not tuned on a copy") {
  const Daemon daemon;
  Process process(daemon);
  static Numbers sums;
  sums = {1, 2, 3, 4};
  auto scan = MakeTunable<void(Numbers&)>("scan", kOneKey, &process.tuner);
  scan.Add("forwards", Slowed([](Numbers& x) {
             for (size_t i = 1; i < x.size(); ++i) x[i] += sums[i - 1];
           }));
  scan.Add("backwards", [](Numbers& x) {
    for (size_t i = x.size() - 1; i > 0; --i) x[i] += sums[i - 1];
  });
  REQUIRE_OK(scan(sums));
  CHECK(sums == Numbers{1, 3, 6, 10});
  CHECK(process.warnings.at(0) == Containing{"by another name"});

  auto sort = MakeTunable<void(Numbers&)>("sort", kOneKey, &process.tuner);
  const auto falling = [](Numbers& x) { std::ranges::sort(x, std::greater()); };
  sort.Add("slow", Slowed(falling)).Add("quick", falling);
  CHECK(Value(sort.Choose(sums))->strategy.name() == "quick");
}

TEST_CASE("A row's length is a size at any depth and place") {
  const Daemon daemon;
  Process process(daemon);
  const auto check = [&]<typename Table>(const char* name, Table table, auto last_of) {
    const auto sum = [last_of](Table given) {
      return std::reduce(last_of(given).begin(), last_of(given).end());
    };
    const auto of_pairs = [sum, last_of](Table given) {
      last_of(given).resize(last_of(given).size() / 2 * 2);
      return sum(std::move(given));
    };
    auto total = MakeTunable<int(Table)>(name, kOneKey, &process.tuner);
    total.Add("all", Slowed(sum)).Add("pairs", of_pairs);
    last_of(table) = {1, 2, 4, 8};
    CHECK(Value(total.Choose(table))->strategy.name() == "pairs");
    last_of(table).push_back(16);
    CHECK(Value(total(table)) == 31);
  };
  struct Sound {
    int64_t rate;
    Numbers samples;
  };
  check("rows", std::vector<Numbers>(100), [](auto& rows) -> auto& { return rows.back(); });
  check("map", std::map<std::string, Numbers>(), [](auto& rows) -> auto& { return rows["z"]; });
  check("struct", Sound{}, [](auto& sound) -> auto& { return sound.samples; });
}

TEST_CASE("A number is a size inside a struct, a tuple or a short range") {
  const Daemon daemon;
  Process process(daemon);
  const auto check = [&](const char* name, auto make, auto size_of) {
    using Shape = decltype(make(0));
    auto size = MakeTunable<int(const Shape&)>(name, kOneKey, &process.tuner);
    size.Add("exact", Slowed(size_of));
    size.Add("tiled", [size_of](const Shape& shape) { return size_of(shape) / 100 * 100; });
    CHECK(Value(size.Choose(make(32000)))->strategy.name() == "tiled");
    CHECK(Value(size(make(32016))) == 32016);
  };
  struct Plain {
    int m, n;  // Together they look much like an address.
    double scale;
  };
  struct Matrix {
    int rows;
    Numbers values;
  };
  check("plain", [](int n) { return Plain{4096, n, 1}; }, [](Plain x) { return x.n; });
  check("owner", [](int n) { return Matrix{n, {1, 2}}; }, [](auto& x) { return x.rows; });
  check("member", [](int n) { return Matrix{0, {1, n}}; }, [](auto& x) { return x.values[1]; });
  using Options = std::map<std::string, int>;
  check("map", [](int n) { return Options{{"n", n}}; }, [](auto& x) { return x.at("n"); });
  using Getter = int (*)();
  const auto getter = [](int n) -> Getter {
    return n == 32000 ? [] { return 32000; } : +[] { return 32016; };
  };
  check("function", getter, [](Getter get) { return get(); });
  check("tuple", [](int n) { return std::pair(1.0, n); }, [](auto x) { return x.second; });
  check("shape", [](int n) { return Numbers{2, n}; }, [](auto& x) { return x[1]; });
  check("word", [](int n) { return std::to_string(n); }, [](auto& x) { return std::stoi(x); });
  struct Recipe {
    std::string steps;
  };
  const auto recipe = [](int n) { return Recipe{std::to_string(n) + " rows, in a long text"}; };
  check("text", recipe, [](auto& x) { return std::stoi(x.steps); });
  const auto shared = [](int n) { return std::make_shared<const Matrix>(0, Numbers{1, n}); };
  check("shared", shared, [](auto& x) { return x->values[1]; });
}

TEST_CASE("What a candidate has captured is a size") {
  const Daemon daemon;
  Process process(daemon);
  const auto tunable_for = [&](int n) {
    auto size = MakeTunable<int()>("captured", kOneKey, &process.tuner);
    size.Add("exact", Slowed([n] { return n; })).Add("tiled", [n] { return n / 100 * 100; });
    return size;
  };
  CHECK(Value(tunable_for(32000).Choose())->strategy.name() == "tiled");
  CHECK(Value(tunable_for(32016)()) == 32016);
}

TEST_CASE("An address is no size, nor is what is declared to vary") {
  const Daemon daemon;
  Process process(daemon);
  struct Matrix {
    int64_t rows;
    Numbers values;
  };
  int default_runs = 0;
  auto rows = MakeTunable<int64_t(const Matrix&, int)>("rows", kOneKey, &process.tuner);
  rows.Add("slow",
           Pure([&](const Matrix& x, int) { return ++default_runs, usleep(2000), x.rows; }));
  rows.Add("quick", Pure([](const Matrix& x, int) { return x.rows; })).Varying<1>();
  const std::vector<Matrix> matrices(20, {2, Numbers(1000, 1)});
  REQUIRE_OK(rows(matrices[0], 0));
  default_runs = 0;
  for (int step = 0; const Matrix& matrix : matrices) CHECK(Value(rows(matrix, ++step)) == 2);
  CHECK(default_runs == 0);
}

TEST_CASE("A trial's copy has the argument's capacity") {
  const Daemon daemon;
  Process process(daemon);
  auto push = MakeTunable<void(Numbers&)>("push", kOneKey, &process.tuner);
  const auto overwrite = [](Numbers& x) { x[0] = 7; };
  push.Add("while there is room", Slowed([overwrite](Numbers& x) {
             x.size() < x.capacity() ? x.push_back(7) : overwrite(x);
           }));
  push.Add("as if full", overwrite);
  Numbers ring = {1, 2, 3};
  ring.reserve(9);
  REQUIRE_OK(push(ring));
  CHECK(ring == Numbers{1, 2, 3, 7});
}

TEST_CASE("A rival may move a vector's elements only if the default does") {
  const Daemon daemon;
  Process process(daemon);
  const auto in_place = [](Numbers& x) { std::ranges::reverse(x); };
  const auto anew = [](Numbers& x) { x = Numbers(x.rbegin(), x.rend()); };
  const auto winner = [&](const char* name, auto first, auto rival) {
    auto reverse = MakeTunable<void(Numbers&)>(name, kOneKey, &process.tuner);
    reverse.Add("default", Slowed(first)).Add("rival", rival);
    Numbers x = {1, 2, 3};
    return Value(reverse.Choose(x))->strategy.name();
  };
  CHECK(winner("staying", anew, in_place) == "rival");
  CHECK(winner("both moving", anew, anew) == "rival");
  CHECK(winner("moving", in_place, anew) == "default");
  CHECK(process.warnings.at(0) == Containing{"moves the elements of argument 1"});
}

TEST_CASE("A trial may use its copy's spare room, though a stale pointer leads there") {
  const Daemon daemon;
  Process process(daemon);
  auto push = MakeTunable<void(Numbers&)>("push", kOneKey, &process.tuner);
  const auto append = [](Numbers& x) { x.push_back(7); };
  push.Add("slow", Slowed(append)).Add("quick", append);
  Numbers x(10'000);
  std::iota(x.begin(), x.end(), 1);
  x.resize(x.size() / 2);
  // It leaves holes of the size that the copy needs.
  static auto stale = std::make_unique<std::array<const int*, 16>>();
  std::vector<Numbers> blocks(2 * stale->size(), Numbers(x.capacity()));
  for (size_t i = 0; i < stale->size(); ++i) stale->at(i) = std::exchange(blocks[2 * i], {}).data();
  CHECK(Value(push.Choose(x))->strategy.name() == "quick");
}

TEST_CASE("A returned span must lie where the default's does") {
  const Daemon daemon;
  Process process(daemon);
  using Span = std::span<int>;
  auto head = MakeTunable<Span(Span)>("head", kOneKey, &process.tuner);
  head.Add("slow", Slowed([](Span x) { return x.first(2); }));
  head.Add("tail", [](Span x) { return x.last(2); });
  Numbers numbers = {1, 2, 7, 1, 2};
  CHECK(Value(head(numbers)).data() == numbers.data());
  CHECK(process.warnings.at(0) == Containing{"at byte 12 of argument 1"});
}

TEST_CASE("An argument that a copy cannot stand for is not tuned") {
  const Daemon daemon;
  Process process(daemon);
  using Owners = std::vector<std::unique_ptr<int>>;
  auto step = MakeTunable<void(Owners&)>("step", kOneKey, &process.tuner);
  step.Add("way", {{"way", {0, 1}}}, [](Parameters, Owners& owners) { ++*owners[0]; });
  Owners owners;
  owners.push_back(std::make_unique<int>(0));
  REQUIRE_OK(step(owners));
  CHECK(*owners[0] == 1);

  struct Shape {  // NOLINT(*-special-member-functions)
    virtual ~Shape() = default;
    virtual int Sides() { return 0; }
    bool operator==(const Shape&) const = default;
  };
  struct Square : Shape {
    int Sides() override { return 4; }
  } square;
  auto sides = MakeTunable<int(Shape&)>("sides", kOneKey, &process.tuner);
  sides.Add("ask", Slowed([](Shape& shape) { return shape.Sides(); }));
  sides.Add("none", [](Shape&) { return 0; });
  CHECK(Value(sides(square)) == 4);
  CHECK(daemon.Stats().verdicts() == 0);
}

}  // namespace
}  // namespace hone::test
