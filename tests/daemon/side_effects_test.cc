// What a C++ function does beyond its arguments happens once for each call.
#include <fcntl.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/socket.h>

#include <deque>
#include <fstream>
#include <future>
#include <latch>
#include <random>
#include <semaphore>
#include <thread>

#include "tests/support/tuning_process.h"

namespace hone::test {
namespace {

TEST_CASE("A mutable lambda's captures are stepped once") {
  const Daemon daemon;
  Process process(daemon);
  auto next = MakeTunable<int()>("next", kOneKey, &process.tuner);
  next.Add("count", [calls = 0]() mutable { return usleep(1000) + ++calls; });
  next.Add("one", [] { return 1; });
  for (const int expected : {1, 2}) CHECK(Value(next()) == expected);
  CHECK(process.warnings.at(0) == Containing{"changes a global or a capture"});

  auto declared = MakeTunable<int()>("declared", kOneKey, &process.tuner);
  declared.Add("count", {{"way", {0, 1}}},
               Pure([calls = 0](Parameters) mutable { return ++calls; }));
  for (const int expected : {1, 2}) CHECK(Value(declared()) == expected);
  CHECK(daemon.Stats().verdicts() == 1);
}

TEST_CASE("What a function reaches through its captures is stepped once") {
  const Daemon daemon;
  Process process(daemon);
  const auto weight = std::make_shared<int>(0);
  int& named = *weight;
  const auto stepped_once = [&](const char* name, const auto& function) {
    auto step = MakeTunable<int()>(name, kOneKey, &process.tuner);
    step.Add("first", function).Add("second", function);
    named = 0;
    CHECK(Value(step()) == 1);
    CHECK(named == 1);
    CHECK(process.warnings.back() == Containing{name});
    CHECK(process.warnings.back() == Containing{"first may have captured a reference"});
    CHECK(daemon.Stats().verdicts() == 0);
    return step;
  };
  stepped_once("pointer", [pointer = &named] { return ++*pointer; });
  stepped_once("shared", [weight] { return ++*weight; });
  stepped_once("hidden", std::function<int()>([weight, &named] { return ++named; }));
  auto step = stepped_once("reference", [&] { return ++named; });

  step.Writes([&] { return std::vector{BufferOf(std::span(&named, 1))}; });
  CHECK(Value(step()) == 2);
  CHECK(daemon.Stats().verdicts() == 1);
}

TEST_CASE("A default that changes a global, a generator or a file runs once for each call") {
  const Daemon daemon;
  Process process(daemon);
  const auto three_calls = [&](const char* name, int (*function)()) {
    auto step = MakeTunable<int(std::span<int>)>(name, kOneKey, &process.tuner);
    const auto both = [function, calls = 0](std::span<int> x) mutable {
      x[0] += ++calls;
      return function();
    };
    step.Add("first", both).Add("second", both);
    std::array<int, 1> x = {10};
    const std::array<int, 3> results = {Value(step(x)), Value(step(x)), Value(step(x))};
    CHECK(x[0] == 16);
    CHECK(process.warnings.back() == Containing{name});
    CHECK(process.warnings.back() == Containing{"wrap it in hone::Pure"});
    return results;
  };
  const auto check = [&](const char* name, int (*function)(), void (*reset)()) {
    reset();
    const std::array<int, 3> expected = {function(), function(), function()};
    reset();
    CHECK(three_calls(name, function) == expected);
  };
  // NOLINTBEGIN(cert-*, concurrency-mt-unsafe, misc-predictable-rand, bugprone-random-*)
  static std::vector<int> rows;
  static thread_local std::mt19937 engine;
  static std::filesystem::path path;
  path = daemon.folder() / "rows";
  check("rows", [] { return rows.emplace_back(std::ssize(rows)); }, [] { rows.clear(); });
  check("engine", [] { return static_cast<int>(engine() / 2); }, [] { engine.seed(1); });
  check("rand", [] { return std::rand(); }, [] { std::srand(1); });
  check("drand48", [] { return static_cast<int>(lrand48()); }, [] { srand48(1); });
  check("element", [] { return ++rows[9]; }, [] { rows.assign(10, 0); });
  static std::map<int, int> tree;
  check("tree", [] { return ++tree[7]; }, [] { tree = {{1, 1}, {2, 2}, {3, 3}, {7, 0}}; });
  static std::unordered_map<std::string, std::deque<int>> table;
  check("table", [] { return ++table["a"][0]; }, [] { table = {{"a", {0}}, {"b", {}}}; });
  static const auto kOwned = std::make_unique<std::mt19937>();
  check("owned", [] { return static_cast<int>((*kOwned)() / 2); }, [] { kOwned->seed(1); });
  static const auto kLarge = std::make_shared<std::vector<int>>(16 << 20);
  check("large", [] { return ++kLarge->back(); }, [] { kLarge->back() = 0; });
  static std::array<std::unique_ptr<std::vector<int>>, 3> alone;  // Zeros follow the pointer.
  check(
      "alone", [] { return ++alone[0]->at(1); },
      [] { alone[0] = std::make_unique<std::vector<int>>(2); });
  using Metrics = std::map<std::string, std::shared_ptr<int>>;
  static auto* const kDeep = new std::unique_ptr<std::shared_ptr<std::unique_ptr<Metrics>>>(
      new std::shared_ptr(std::make_shared<std::unique_ptr<Metrics>>(new Metrics)));
  check(
      "deep", [] { return ++*(****kDeep)["hits"]; },
      [] { (****kDeep)["hits"] = std::make_shared<int>(); });
  int local = 0;
  static int* pointed = nullptr;
  pointed = &local;
  check("local", [] { return ++*pointed; }, [] { *pointed = 0; });
  pointed = nullptr;
  // NOLINTEND(cert-*, concurrency-mt-unsafe, misc-predictable-rand, bugprone-random-*)
  const auto append = [] {
    std::ofstream(path, std::ios::app) << "row\n";
    return static_cast<int>(std::filesystem::file_size(path));
  };
  check("file", append, [] { std::filesystem::remove(path); });
  static int (*const kAppend)() = append;
  const auto in_a_thread = [] { return std::async(std::launch::async, kAppend).get(); };
  check("thread", in_a_thread, [] { std::filesystem::remove(path); });
  static const UniqueFd kInput(open("/proc/self/exe", O_RDONLY));
  const auto consume = [] {
    char byte = 0;
    return read(kInput.get(), &byte, 1) == 1 ? int{byte} : -1;
  };
  check("input", consume, [] { REQUIRE(lseek(kInput.get(), 0, SEEK_SET) == 0); });
  const auto take = [] {
    int number = 0;
    while (number < 9 && !std::filesystem::remove(path / std::to_string(number))) ++number;
    return number;
  };
  check("spool", take, [] {
    std::filesystem::remove_all(path);
    for (const char* name : {"0", "1", "2", "3"}) std::filesystem::create_directories(path / name);
  });
  static std::array<int, 2> line;
  REQUIRE(socketpair(AF_UNIX, SOCK_DGRAM, 0, line.data()) == 0);
  const auto report = [] {
    int waiting = 0;
    return send(line[0], "", 1, 0) == 1 && ioctl(line[0], TIOCOUTQ, &waiting) == 0 ? waiting : -1;
  };
  check("server", report, [] {
    for (char byte = 0; recv(line[1], &byte, 1, MSG_DONTWAIT) > 0;) continue;
  });
  static FILE* const kLog = std::tmpfile();
  const auto log = [] {
    return std::fputs("row", kLog) < 0 ? 0 : static_cast<int>(std::ftell(kLog));
  };
  check("buffer", log, [] { REQUIRE(std::fseek(kLog, 0, SEEK_SET) == 0); });
  CHECK(daemon.Stats().verdicts() == 0);
}

// Neighbours differ in size, so nothing confirms the pointers between them.
template <size_t kDepth>
struct Nesting {
  int& count() { return next->count(); }
  std::array<int64_t, 1 + (kDepth % 2 * 6)> others{};
  std::unique_ptr<Nesting<kDepth - 1>> next = std::make_unique<Nesting<kDepth - 1>>();
};

template <>
struct Nesting<0> {
  int& count() { return value; }
  int value = 0;
};

TEST_CASE("A counter is stepped once wherever a global leads to it") {
  const Daemon daemon;
  Process process(daemon);
  const auto stepped_once = [&](const char* name, int (*step)()) {
    auto tunable = MakeTunable<int()>(name, kOneKey, &process.tuner);
    tunable.Add("first", step).Add("second", step);
    CAPTURE(name);
    for (const int expected : {1, 2}) CHECK(Value(tunable()) == expected);
  };
  static const auto kChain = std::make_unique<Nesting<12>>();
  stepped_once("chain", [] { return ++kChain->count(); });

  static const auto kLong = std::make_unique<std::pair<std::mt19937, Nesting<1>>>();
  stepped_once("far member", [] { return ++kLong->second.count(); });

  std::vector<int> numbers(5000);
  static const auto kCursor = std::make_unique<int*>(&numbers[3000]);
  stepped_once("middle", [] { return ++**kCursor; });

  constexpr size_t kBytes = 1 << 20;
  void* const pages =
      mmap(nullptr, kBytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  *kCursor = static_cast<int*>(pages);
  stepped_once("mapping", [] { return ++(*kCursor)[50'000]; });
  *kCursor += kBytes / sizeof(int);
  stepped_once("mapping's end", [] { return ++(*kCursor)[-9]; });
  REQUIRE(mprotect(pages, getpagesize(), PROT_NONE) == 0);
  *kCursor = static_cast<int*>(pages);
  stepped_once("past a guard", [] { return ++(*kCursor)[60'000]; });
  munmap(pages, kBytes);

  std::promise<void> done;
  std::promise<int*> lent;
  const std::jthread lender([&] {
    int local = 0;
    lent.set_value(&local);
    done.get_future().wait();
  });
  *kCursor = lent.get_future().get();
  stepped_once("another thread's local", [] { return ++**kCursor; });
  *kCursor = nullptr;
  done.set_value();

  static pthread_key_t key = 0;
  const auto keyed = std::make_unique<int>();
  REQUIRE(pthread_key_create(&key, nullptr) == 0);
  REQUIRE(pthread_setspecific(key, keyed.get()) == 0);
  stepped_once("keyed", [] { return ++*static_cast<int*>(pthread_getspecific(key)); });
  pthread_key_delete(key);
}

TEST_CASE("A thread that a function leaves behind is started once for each call") {
  const Daemon daemon;
  Process process(daemon);
  static std::latch go(1);
  static std::counting_semaphore<> ended(0);
  auto start = MakeTunable<int()>("start", kOneKey, &process.tuner);
  start.Add("detached", {{"way", {0, 1}}}, [](Parameters) {
    std::thread([] {
      go.wait();
      ended.release();
    }).detach();
    return 1;
  });
  CHECK(Value(start()) == 1);
  CHECK(daemon.Stats().verdicts() == 0);
  go.count_down();
  ended.acquire();
  CHECK(!ended.try_acquire());
}

TEST_CASE("What a capture or an argument reaches through a container is stepped once") {
  const Daemon daemon;
  Process process(daemon);
  struct Net {
    std::vector<int*> weights;
  };
  const auto weight = std::make_unique<int>();
  const Net net{{weight.get()}};
  auto captured = MakeTunable<int()>("captured", kOneKey, &process.tuner);
  captured.Add("step", {{"way", {0, 1}}}, [net](Parameters) { return ++*net.weights[0]; });
  CHECK(Value(captured()) == 1);
  auto passed = MakeTunable<int(const Net&)>("passed", kOneKey, &process.tuner);
  passed.Add("step", {{"way", {0, 1}}}, [](Parameters, const Net& x) { return ++*x.weights[0]; });
  CHECK(Value(passed(net)) == 2);
  CHECK(daemon.Stats().verdicts() == 0);
}

TEST_CASE("A program whose globals are too large to watch is tuned once it says Pure") {
  const Daemon daemon;
  Process process(daemon);
  static std::vector<char> data;
  data.resize(size_t{300} << 20);
  const auto first = [](Parameters) { return data[0] + 1; };
  auto plain = MakeTunable<int()>("plain", kOneKey, &process.tuner);
  CHECK(Value(plain.Add("first", {{"way", {0, 1}}}, first)()) == 1);
  CHECK(process.warnings.at(0) == Containing{"cannot watch"});
  auto pure = MakeTunable<int()>("pure", kOneKey, &process.tuner);
  CHECK(Value(pure.Add("first", {{"way", {0, 1}}}, Pure(first))()) == 1);
  CHECK(daemon.Stats().verdicts() == 1);
  data = std::vector<char>();
}

TEST_CASE("A default that changes a global and throws does both once") {
  const Daemon daemon;
  Process process(daemon);
  static int calls = 0;
  auto fail = MakeTunable<void()>("fail", kOneKey, &process.tuner);
  fail.Add("count", {{"way", {0, 1}}},
           [](Parameters) { throw std::out_of_range(fmt::to_string(++calls)); });
  CHECK_THROWS_AS(fail(), std::out_of_range);
  CHECK(calls == 1);
}

TEST_CASE("A static that is set once, is an argument or is declared prevents no tune") {
  const Daemon daemon;
  Process process(daemon);
  const auto lazy = []<typename Tag>(Tag) {
    return [](Parameters) {
      static const std::string kText = typeid(Tag).name();
      return kText;
    };
  };
  auto called = MakeTunable<std::string()>("called", kOneKey, &process.tuner);
  called.Add("lazy", {{"way", {0, 1}}}, lazy(1));
  CHECK(Value(called()) == Value(called()));
  CHECK(daemon.Stats().verdicts() == 1);
  auto chosen = MakeTunable<std::string()>("chosen", kOneKey, &process.tuner);
  CHECK(Value(chosen.Add("lazy", {{"way", {0, 1}}}, lazy(1.0)).Choose())->trials.size() == 2);

  static std::vector<int> numbers = {1, 2};
  static int total = 0;
  auto add = MakeTunable<void(std::span<int>, int&)>("add", kOneKey, &process.tuner);
  add.Add("first", {{"way", {0, 1}}},
          [](Parameters, std::span<int> x, int& sum) { sum += ++x[0]; });
  REQUIRE_OK(add(numbers, total));
  CHECK(total == 2);
  auto counted = MakeTunable<int()>("counted", kOneKey, &process.tuner);
  REQUIRE_OK(
      counted.Add("pure", {{"way", {0, 1}}}, Pure([](Parameters) { return ++total > 0; }))());
  CHECK(daemon.Stats().verdicts() == 4);
  CAPTURE(process.warnings);
  CHECK(process.warnings.empty());
}

TEST_CASE("A function is tuned if it owns its captures, or they are constant, or it is Pure") {
  const Daemon daemon;
  Process process(daemon);
  const std::vector<int> table = {1, 2, 3};
  auto look = MakeTunable<int()>("look", kOneKey, &process.tuner);
  look.Add("owner", [table, name = std::string("short")] { return table[1]; })
      .Add("constant", [text = "\2", echo = &Echo] { return echo(text[0]); })
      .Add("wrapped", std::function<int()>(+[] { return 2; }))
      .Add("pure", Pure([&] { return table[1]; }));
  CHECK(Value(look.Choose())->trials.size() == 4);
  CHECK(process.warnings.empty());
}

TEST_CASE("An argument of plain numbers is tuned however large it is") {
  const Daemon daemon;
  Process process(daemon);
  struct Grid {
    std::array<double, 2 << 20> values;
  };
  auto corner = MakeTunable<double(const Grid&)>("corner", kOneKey, &process.tuner);
  corner.Add("first", {{"way", {0, 1}}},
             [](Parameters, const Grid& grid) { return grid.values[0] + 1; });
  CHECK(Value(corner.Choose(*std::make_unique<Grid>()))->trials.size() == 2);
}

TEST_CASE("What an argument reaches through a member or an element is stepped once") {
  const Daemon daemon;
  Process process(daemon);
  struct Layer {
    int width;
    float* weight;
  };
  float weight = 3;
  const auto stepped_once = [&]<typename Arg>(const char* name, const Arg& argument, auto twice) {
    auto step = MakeTunable<void(const Arg&)>(name, kOneKey, &process.tuner);
    weight = 3;
    REQUIRE_OK(step.Add("first", twice).Add("second", twice)(argument));
    CHECK(weight == 6);
    CHECK(process.warnings.back() == Containing{name});
    CHECK(process.warnings.back() == Containing{"declare what candidates write"});
  };
  stepped_once("member", Layer{1, &weight}, [](const Layer& layer) { *layer.weight *= 2; });
  stepped_once("pointers", std::vector{&weight}, [](const auto& all) { *all[0] *= 2; });
  stepped_once("views", std::vector{std::span(&weight, 1)},
               [](const auto& all) { all[0][0] *= 2; });
}

}  // namespace
}  // namespace hone::test
