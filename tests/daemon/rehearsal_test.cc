// Finding out whether a C++ function has an effect leaves none.
#include <dlfcn.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include <cfenv>
#include <cmath>
#include <csignal>
#include <fstream>
#include <future>
#include <numeric>
#include <semaphore>
#include <thread>

#include "base/process.h"
#include "tests/support/tuning_process.h"

namespace hone::test {
namespace {

// In a shared page of its own, which lasts.
int* NewSharedNumbers() {
  return static_cast<int*>(
      mmap(nullptr, getpagesize(), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0));
}

TEST_CASE("Neither a rival that loses for an effect nor Choose leaves that effect") {
  const Daemon daemon;
  Process process(daemon);
  const auto leaves_none = [&](const std::string& name, int (*effect)(), const char* cause) {
    CAPTURE(name);
    auto rivals = MakeTunable<int()>(name, kOneKey, &process.tuner);
    rivals.Add("default", [] { return usleep(1000) + 1; }).Add("rival", effect);
    CHECK(Value(rivals()) == 1);
    CHECK(Value(rivals.Choose())->strategy.name() == "default");
    CHECK(process.warnings.back() == Containing{name + " key=0: 1 of 2 candidates were rejected"});
    CHECK(process.warnings.back() == Containing{cause});

    auto chosen = MakeTunable<int()>("chosen " + name, kOneKey, &process.tuner);
    CHECK(Value(chosen.Add("first", effect).Add("second", effect).Choose())->trials.empty());
    CHECK(process.warnings.back() == Containing{"chosen " + name + " key=0 is not tuned"});
  };

  static int calls = 0;
  leaves_none("global", [] { return int{++calls > 0}; }, "changes a global");
  leaves_none("flag", [] { return calls = 1; }, "changes a global");
  const auto beside_set_up = [] {
    static const std::string kText = "1";
    return calls = std::stoi(kText);
  };
  leaves_none("flag and static", beside_set_up, "changes a global");
  const auto later = [] {
    std::thread([] { calls += usleep(5000) + 1; }).detach();
    return 1;
  };
  leaves_none("later", later, "");
  leaves_none("same value", [] { return (calls = 0) + 1; }, "assigns to a global");
  CHECK(calls == 0);
  const auto seeded = [] {
    static const int kSalt = rand();  // NOLINT
    return int{kSalt >= 0};
  };
  leaves_none("seeded", seeded, "advances rand");

  leaves_none("rounding", [] { return std::fesetround(FE_UPWARD) + 1; }, "changes a setting");
  CHECK(std::fegetround() == FE_TONEAREST);
  leaves_none("handler", [] { return int{signal(SIGUSR2, SIG_IGN) != SIG_ERR}; }, "rt_sigaction");

  static int* const kShared = NewSharedNumbers();
  leaves_none("shared", [] { return int{++*kShared > 0}; }, "writes to shared memory");
  CHECK(*kShared == 0);

  static std::filesystem::path path;
  path = daemon.folder() / "made";
  leaves_none("file", [] { return int{std::ofstream(path).good()}; }, "system call open");
  const auto directly = [] { return int{syscall(SYS_mkdirat, AT_FDCWD, path.c_str(), 0700) == 0}; };
  leaves_none("direct", directly, "system call mkdirat");
  CHECK(!std::filesystem::exists(path));

  REQUIRE(mkfifo(path.c_str(), 0600) == 0);
  static UniqueFd queue;
  queue = UniqueFd(open(path.c_str(), O_RDWR | O_NONBLOCK));
  REQUIRE(write(queue.get(), "abc", 3) == 3);
  static std::array<char, 4> taken{};
  leaves_none("pipe", [] { return int{read(queue.get(), taken.data(), 1) == 1}; }, "call read");
  leaves_none("named", [] { return int{std::ifstream(path).get() > 0}; }, "calls fopen");
  CHECK(read(queue.get(), taken.data(), taken.size()) == 3);

  leaves_none("crash", [] { return raise(SIGSEGV) + 1; }, "it crashes");
  CHECK(daemon.Stats().verdicts() == 14);
}

TEST_CASE("An effect on the values that replace a warm-up's zeros does not happen") {
  const Daemon daemon;
  Process process(daemon);
  static int nonzeros = 0;
  const auto sum = [](std::span<const float> x) { return std::reduce(x.begin(), x.end()); };
  const auto count = [=](std::span<const float> x) {
    if (x[0] != 0) ++nonzeros;
    return sum(x);
  };
  const std::vector<float> zeros(64);
  using Sum = float(std::span<const float>);
  auto rival = MakeTunable<Sum>("rival", kOneKey, &process.tuner);
  CHECK(Value(rival.Add("sum", sum).Add("count", count)(zeros)) == 0);
  CHECK(process.warnings.at(0) == Containing{"on other values, it changes a global"});
  auto first = MakeTunable<Sum>("first", kOneKey, &process.tuner);
  CHECK(Value(first.Add("count", count).Add("sum", sum)(zeros)) == 0);
  CHECK(process.warnings.back() == Containing{"is not tuned, and count runs: on other values"});
  CHECK(nonzeros == 0);
}

TEST_CASE("A rival may set a static up, and read a file") {
  const Daemon daemon;
  Process process(daemon);
  auto one = MakeTunable<int()>("one", kOneKey, &process.tuner);
  one.Add("default", [] { return usleep(5000) + 1; });
  one.Add("table", [] {
    static const std::vector<int> kTable = {1};
    static volatile double negative = -1;  // Its logarithm raises a flag, which is no setting.
    return kTable[0] * int{std::isnan(std::log(negative))} *
           int{std::ifstream("/proc/self/exe").get() > 0};
  });
  CHECK(Value(one.Choose())->strategy.name() == "table");
  CHECK(process.warnings.empty());
}

TEST_CASE("A default that finds one item of work returns it") {
  const Daemon daemon;
  Process process(daemon);
  static int item = 7;
  auto take = MakeTunable<int()>("take", kOneKey, &process.tuner);
  take.Add("first", {{"way", {0, 1}}}, [](Parameters) { return std::exchange(item, 0); });
  CHECK(Value(take()) == 7);
}

TEST_CASE("The program notices neither a rehearsal nor a daemon's launcher") {
  const Daemon daemon;
  Process process(daemon);
  static std::atomic<int> notices = 0;
  pthread_atfork([] { ++notices; }, nullptr, nullptr);
  const auto handler = signal(SIGCHLD, [](int) { ++notices; });
  auto one = MakeTunable<int()>("one", kOneKey, &process.tuner);
  one.Add("first", {{"way", {0, 1}}}, [](Parameters) { return 1; });
  REQUIRE_OK(RunUnseen({.program = "true", .arguments = {"true"}, .descriptors = {}}));
  errno = 0;
  const StatusOr<int> result = one();
  CHECK(errno == 0);
  CHECK(signal(SIGCHLD, handler) != SIG_ERR);
  CHECK(notices == 0);
  CHECK(Value(result) == 1);
  CHECK(daemon.Stats().verdicts() == 1);
}

TEST_CASE("An argument in shared memory is tuned, and changes once") {
  const Daemon daemon;
  Process process(daemon);
  const std::span numbers(NewSharedNumbers(), 3);
  std::ranges::copy(std::array{1, 2, 3}, numbers.begin());
  auto step = MakeTunable<void(std::span<int>)>("step", kOneKey, &process.tuner);
  REQUIRE_OK(step.Add("add", {{"way", {0, 1}}}, [](Parameters, auto x) { ++x[0]; })(numbers));
  CHECK(numbers[0] == 2);
  CHECK(daemon.Stats().verdicts() == 1);
}

TEST_CASE("What other threads do prevents no tune") {
  const Daemon daemon;
  Process process(daemon);
  static std::atomic<int> ticks = 0;
  static const int* lent = nullptr;
  std::vector<std::jthread> clocks(8);  // Their stacks are more than glibc keeps in reserve.
  for (std::jthread& clock : clocks) {
    std::binary_semaphore has_lent(0);
    clock = std::jthread([&has_lent](const std::stop_token& stop) {
      const int local = 5;
      lent = &local;
      for (has_lent.release(); !stop.stop_requested(); ++ticks) usleep(1000);
    });
    has_lent.acquire();
  }
  auto read = MakeTunable<int()>("read", kOneKey, &process.tuner);
  read.Add("here", [] { return *lent; });
  read.Add("in a thread",
           [] { return std::async(std::launch::async, [] { return *lent; }).get(); });
  CHECK(Value(read()) == 5);
  CAPTURE(process.warnings);
  CHECK(process.warnings.empty());
  CHECK(daemon.Stats().verdicts() == 1);
  lent = nullptr;
}

TEST_CASE("A function that waits for another thread runs once, and is not tuned") {
  const Daemon daemon;
  Process process(daemon);
  static std::binary_semaphore asked(0);
  static std::binary_semaphore answered(0);
  const std::jthread server([] {
    asked.acquire();
    answered.release();
  });
  auto ask = MakeTunable<int()>("ask", kOneKey, &process.tuner);
  ask.Add("wait", {{"way", {0, 1}}}, [](Parameters) {
    asked.release();
    answered.acquire();
    return 1;
  });
  CHECK(Value(ask()) == 1);
  CHECK(process.warnings.at(0) == Containing{"waits for another thread"});
}

TEST_CASE("OpenMP is tuned while its team stands, unless the team's variables change") {
  // What GCC makes of `#pragma omp parallel num_threads(2)`.
  static const auto kParallel = reinterpret_cast<void (*)(void (*)(void*), void*, int, int)>(
      dlsym(dlopen("libgomp.so.1", RTLD_NOW), "GOMP_parallel"));
  REQUIRE(kParallel != nullptr);
  const Daemon daemon;
  Process process(daemon);
  const auto count_team = [](Parameters) {
    std::atomic<int> members = 0;
    kParallel([](void* count) { ++*static_cast<std::atomic<int>*>(count); }, &members, 2, 0);
    return members.load();
  };
  kParallel([](void*) {}, nullptr, 2, 0);
  auto team = MakeTunable<int()>("team", kOneKey, &process.tuner);
  CHECK(Value(team.Add("count", {{"way", {0, 1}}}, count_team)()) == 2);
  CAPTURE(process.warnings);
  CHECK(process.warnings.empty());
  CHECK(daemon.Stats().verdicts() == 1);

  static thread_local int steps = 0;
  const auto step_worker = [](Parameters) {
    int reached = 0;
    const auto step = [](void* out) {
      if (gettid() != getpid()) *static_cast<int*>(out) = ++steps;
    };
    kParallel(step, &reached, 2, 0);
    return reached;
  };
  auto worker = MakeTunable<int()>("worker", kOneKey, &process.tuner);
  CHECK(Value(worker.Add("step", {{"way", {0, 1}}}, step_worker)()) == 1);
}

}  // namespace
}  // namespace hone::test
