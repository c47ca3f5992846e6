#include "server/schedule/scheduler.h"

#include <future>

#include "tests/support/daemon.h"

namespace hone::test {
namespace {

using server::Allowance;
using server::DeviceState;
using server::Flight;
using server::Monitor;
using server::Scheduler;

using Urgency = Scheduler::Urgency;

// On a busy card, a round then earns a rest of some minutes.
constexpr Allowance::Terms kOneRound{.share = 1e-6, .most = Seconds(1e-4)};

// Two equal cards, "a" and "b", and a diary of what ran on them.
class Machine final : public Monitor {
 public:
  DeviceState Read(const std::string& device) const override {
    ++readings;
    return {.busy = device == "a" && a_busy, .free_bytes = {}};
  }

  // Work of `rounds` rounds of 1 ms on the device; it does not end while `held` is set.
  Scheduler::Task Task(const std::string& key, const std::string& client = "", int rounds = 1,
                       std::vector<std::string> devices = {"a"}) {
    const auto work = [=, this](const std::string& device, Flight&,
                                const Scheduler::Checkpoint& checkpoint) mutable {
      Note(device + ":" + key);
      for (int done = 1; rounds > 0 || (held && key == "held"); ++done) {
        --rounds;
        HONE_RETURN_IF_ERROR(checkpoint(std::chrono::milliseconds(done), false));
        if (held) std::this_thread::yield();
      }
      return OkStatus();
    };
    return {
        .key = key, .bucket = "", .devices = std::move(devices), .client = client, .work = work};
  }

  std::string Diary() const {
    const std::lock_guard lock(mutex_);
    return diary_;
  }

  std::atomic<bool> a_busy = false;
  std::atomic<bool> held = false;
  mutable std::atomic<int> readings = 0;

 private:
  void Note(const std::string& entry) {
    const std::lock_guard lock(mutex_);
    diary_ += entry + " ";
  }

  mutable std::mutex mutex_;
  std::string diary_;  // Guarded by mutex_.
};

// Returns once the task is queued.
std::future<Status> WaitFor(Scheduler& scheduler, Scheduler::Task task) {
  auto queued = std::make_shared<std::atomic<bool>>(false);
  auto waiting = std::async(std::launch::async, [&scheduler, task = std::move(task), queued] {
    bool began = false;
    const Status status = scheduler.Wait(
        task, false,
        {.name = {}, .has_left = [queued] { return !(*queued = true); }, .on_progress = {}}, began);
    *queued = true;
    return status;
  });
  REQUIRE(Eventually([&] { return queued->load(); }));
  return waiting;
}

// Holds the card, and never reaches a checkpoint.
Scheduler::Task Blocking(const std::shared_future<void>& released) {
  return {.key = "blocking",
          .bucket = "",
          .devices = {"a"},
          .client = "x",
          .work = [released](const std::string&, Flight&, const Scheduler::Checkpoint&) {
            released.wait();
            return OkStatus();
          }};
}

TEST_CASE("Waiting callers take turns by client and go before background work", "[threads]") {
  Machine machine;
  Scheduler scheduler(machine, {1}, 100);
  std::promise<void> release;
  std::vector<std::future<Status>> callers;
  callers.push_back(WaitFor(scheduler, Blocking(release.get_future().share())));
  REQUIRE_OK(scheduler.Enqueue(machine.Task("background"), false, Urgency::kBackground));
  for (const char* key : {"p1", "p2", "p3", "q1", "q2"})
    callers.push_back(WaitFor(scheduler, machine.Task(key, std::string(key, 1))));
  release.set_value();
  REQUIRE(Eventually([&] { return scheduler.Count() == 0; }));
  CHECK(machine.Diary() == "a:p1 a:q1 a:p2 a:q2 a:p3 a:background ");
}

TEST_CASE("Background work gives way in the middle and goes on afterwards", "[threads]") {
  Machine machine;
  machine.held = true;
  Scheduler scheduler(machine, {1}, 100);
  REQUIRE_OK(scheduler.Enqueue(machine.Task("held"), false, Urgency::kBackground));
  REQUIRE(Eventually([&] { return !machine.Diary().empty(); }));
  REQUIRE_OK(WaitFor(scheduler, machine.Task("urgent")).get());
  CHECK(Eventually(
      [&] { return machine.Diary().find("a:held a:urgent a:held") != std::string::npos; }));
  machine.held = false;
}

TEST_CASE("The queue is bounded and background work cannot crowd out a waiting caller",
          "[threads]") {
  Machine machine;
  machine.a_busy = true;
  Scheduler scheduler(machine, {1}, 2);
  for (const char* key : {"1", "2", "1"})
    REQUIRE_OK(scheduler.Enqueue(machine.Task(key), false, Urgency::kWhenIdle));
  CHECK_ERROR(scheduler.Enqueue(machine.Task("3"), false, Urgency::kWhenIdle), kResourceExhausted,
              "server.max_queued_tunes");
  REQUIRE_OK(WaitFor(scheduler, machine.Task("urgent")).get());
  CHECK(machine.Diary() == "a:urgent ");
  machine.a_busy = false;
  CHECK(Eventually([&] { return machine.Diary() == "a:urgent a:1 a:2 "; }));
}

TEST_CASE("Background work rests on a busy card until that is idle", "[threads]") {
  Machine machine;
  machine.a_busy = true;
  Scheduler scheduler(machine, kOneRound, 100);
  REQUIRE_OK(scheduler.Enqueue(machine.Task("long", "", 5), false, Urgency::kBackground));
  REQUIRE(Eventually([&] { return !machine.Diary().empty(); }));
  for (const char* key : {"1", "2"}) REQUIRE_OK(WaitFor(scheduler, machine.Task(key)).get());
  CHECK(machine.Diary() == "a:long a:1 a:2 ");
  machine.a_busy = false;
  CHECK(Eventually([&] { return scheduler.Count() == 0; }));
}

TEST_CASE("A routed program's tunes keep within the allowance on a card that seems idle",
          "[threads]") {
  Machine machine;
  Scheduler scheduler(machine, kOneRound, 100);
  scheduler.NoteUse("a");
  REQUIRE_OK(scheduler.Enqueue(machine.Task("routed", "", 3), false, Urgency::kBackground));
  REQUIRE(Eventually([&] { return !machine.Diary().empty(); }));
  REQUIRE_OK(WaitFor(scheduler, machine.Task("urgent")).get());
  REQUIRE_OK(WaitFor(scheduler, machine.Task("again")).get());
  CHECK(machine.Diary() == "a:routed a:urgent a:again ");
  CHECK(scheduler.Count() == 1);
}

TEST_CASE("A card that a program uses is read once and gets no work that can wait", "[threads]") {
  Machine machine;
  Scheduler scheduler(machine, {1}, 100);
  scheduler.NoteUse("a");
  REQUIRE_OK(scheduler.Enqueue(machine.Task("retune"), false, Urgency::kWhenIdle));
  for (const char* key : {"1", "2", "3"}) {
    REQUIRE_OK(scheduler.Enqueue(machine.Task(key), false, Urgency::kBackground));
    REQUIRE(Eventually([&] { return scheduler.Count() == 1; }));
  }
  CHECK(machine.Diary() == "a:1 a:2 a:3 ");
  CHECK(machine.readings == 1);
}

TEST_CASE("Background work is taken in the order of its latest payback", "[threads]") {
  Machine machine;
  Scheduler scheduler(machine, {1}, 100);
  std::promise<void> release;
  const std::future<Status> caller = WaitFor(scheduler, Blocking(release.get_future().share()));
  for (const auto& [key, payback] :
       {std::pair("low", 1), {"grown", 0}, {"high", 5}, {"grown", 3}}) {
    Scheduler::Task task = machine.Task(key);
    task.payback = payback;
    REQUIRE_OK(scheduler.Enqueue(task, false, Urgency::kBackground));
  }
  release.set_value();
  caller.wait();
  REQUIRE(Eventually([&] { return scheduler.Count() == 0; }));
  CHECK(machine.Diary() == "a:high a:grown a:low ");
}

TEST_CASE("What a job gains lets background work go on", "[threads]") {
  Machine machine;
  machine.a_busy = true;
  Scheduler scheduler(machine, kOneRound, 100);
  REQUIRE_OK(scheduler.Enqueue(machine.Task("long", "", 3), false, Urgency::kBackground));
  CHECK(Eventually([&] {
    scheduler.Earn("a", Seconds(1));
    return scheduler.Count() == 0;
  }));
}

TEST_CASE("Background work moves to an equal card that is idle", "[threads]") {
  Machine machine;
  machine.a_busy = true;
  Scheduler scheduler(machine, kOneRound, 100);
  REQUIRE_OK(
      scheduler.Enqueue(machine.Task("long", "", 5, {"a", "b"}), false, Urgency::kBackground));
  REQUIRE(Eventually([&] { return scheduler.Count() == 0; }));
  CHECK(machine.Diary().ends_with("b:long "));
}

}  // namespace
}  // namespace hone::test
