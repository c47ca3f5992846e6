// The calls of the API, against a real daemon on the CPU.
#include <sys/stat.h>

#include <future>

#include "tests/support/daemon.h"
#include "tests/support/matmul.h"
#include "tuning/problem/text.h"

namespace hone::test {
namespace {

TEST_CASE("A tune streams its rounds and then answers from the cache") {
  Daemon daemon;
  v1::TuneRequest request;
  *request.mutable_query() = QueryOf("twice n=8 candidates=slow,quick");
  std::vector<v1::Stage> stages;
  const v1::Answer tuned = Value(
      daemon->Tune(request, [&](const v1::Progress& round) { stages.push_back(round.stage()); }));
  CHECK(stages.front() == v1::STAGE_SCREEN);
  CHECK(stages.back() == v1::STAGE_CONFIRM);
  CHECK(tuned.source() == v1::SOURCE_TUNED);
  CHECK(tuned.saved());
  CHECK(tuned.time_us() < tuned.default_time_us());

  daemon.Stop(SIGKILL);
  daemon.Start();
  const v1::Answer cached = Value(daemon->Tune(request));
  CHECK(cached.source() == v1::SOURCE_CACHE);
  CHECK(cached.time_us() == tuned.time_us());
  CHECK(daemon.Stats().trials() == 0);

  request.set_force(true);
  CHECK(Value(daemon->Tune(request)).revision() == 2);
}

TEST_CASE("Callers of a key in flight share its tune while look-ups go on") {
  const Daemon daemon;
  REQUIRE_OK(daemon.Tune("matmul m=4 n=4 k=4"));
  std::vector<std::future<StatusOr<v1::Answer>>> callers(32);
  Gate gate(daemon);
  for (auto& caller : callers)
    caller = std::async(
        [&daemon, problem = gate.problem()] { return daemon.Resolve(problem, v1::ON_MISS_WAIT); });
  REQUIRE(Eventually([&] { return daemon.Stats().misses() == 33; }));
  CHECK(Value(daemon.Resolve("matmul m=4 n=4 k=4", v1::ON_MISS_FAIL)).source() == v1::SOURCE_CACHE);

  gate.Open();
  std::set<std::string> answers;
  for (auto& caller : callers) {
    const v1::Answer answer = Value(caller.get());
    answers.insert(fmt::format("{} {}", StrategyText(answer.strategy()), answer.time_us()));
  }
  CHECK(answers.size() == 1);
  CHECK(daemon.Stats().tunes() == 2);
}

TEST_CASE("A miss fails or gets the default as the caller chooses") {
  const Daemon daemon;
  Gate gate(daemon);
  CHECK_ERROR(daemon.Resolve(gate.problem(), v1::ON_MISS_FAIL), kNotFound, "tune it first");
  CHECK(daemon.Stats().tunes() == 0);

  const v1::Answer meanwhile = Value(daemon.Resolve(gate.problem(), v1::ON_MISS_BACKGROUND));
  CHECK(meanwhile.source() == v1::SOURCE_DEFAULT);
  CHECK(meanwhile.strategy().name() == "slow");
  gate.Open();
  CHECK(Eventually([&] { return daemon.Resolve(gate.problem(), v1::ON_MISS_FAIL).ok(); }));
}

TEST_CASE("SIGTERM ends a tune and tells its caller") {
  Daemon daemon;
  const Gate gate(daemon);
  auto caller = std::async([&] { return daemon.Tune(gate.problem()); });
  CHECK(Eventually([&] { return daemon.Stats().queued() == 1; }));
  CHECK(daemon.Stop(SIGTERM) == 0);
  CHECK_ERROR(caller.get(), kUnavailable, "the daemon is stopping");
  CHECK_FALSE(std::filesystem::exists(daemon.folder() / "socket"));
  CHECK_ERROR(daemon->GetStats(), kUnavailable, "no daemon answers");
}

TEST_CASE("Only the daemon's user can open its socket and a verdict says who asked") {
  const Daemon daemon;
  struct stat status{};
  REQUIRE(stat((daemon.folder() / "socket").c_str(), &status) == 0);
  CHECK((status.st_mode & 077) == 0);
  REQUIRE_OK(daemon.Tune("matmul m=4 n=4 k=4"));
  CHECK(Value(daemon->ListVerdicts()).at(0).verdict().requested_by() ==
        Containing{fmt::format("uid {}, pid {} ", getuid(), getpid())});
}

TEST_CASE("Idle workers leave") {
  const Daemon daemon({"server.worker_idle=50ms"});
  REQUIRE_OK(daemon.Tune("matmul m=4 n=4 k=4"));
  CHECK(Eventually([&] { return daemon.Stats().workers() == 0; }));
  REQUIRE_OK(daemon.Tune("matmul m=5 n=4 k=4"));
}

TEST_CASE("Every CPU candidate is right at odd sizes") {
  const Daemon daemon({"tuning.level=full"});
  const std::string problem = GENERATE("matmul m=127 n=129 k=131", "matmul m=1 n=1 k=1",
                                       "matmul m=7 n=300 k=33 batch=3 layout=tt dtype=bf16",
                                       "matmul m=50 n=1 k=600 layout=nt dtype=f16",
                                       "matmul m=9 n=20 k=70 layout=tn dtype=f64");
  CHECK(FailuresOfTune(daemon, QueryOf(problem)).empty());
}

TEST_CASE("Execute gives the product of strided tensors that span many chunks") {
  const Daemon daemon({"tuning.level=minimal"});
  const Matmul matmul(MakeTensor(v1::DTYPE_F32, {700, 500}, {512, 1}),
                      MakeTensor(v1::DTYPE_F32, {500, 600}, {1, 500}),
                      MakeTensor(v1::DTYPE_F32, {700, 600}, {601, 1}));
  v1::DeviceSelector cpu;
  cpu.set_kind(v1::DEVICE_KIND_CPU);
  const Executed executed = Value(
      Value(Client::Connect(daemon.config()))->Execute(matmul.problem(), matmul.inputs(), cpu));
  CHECK(matmul.CountWrong(executed.outputs.at(0)) == 0);
}

TEST_CASE("Small inputs give the right product, whether that is small or spans many chunks") {
  const Daemon daemon({"tuning.level=minimal"});
  const int64_t side = GENERATE(8, 700);
  const Matmul matmul(MakeTensor(v1::DTYPE_F32, {side, 2}), MakeTensor(v1::DTYPE_F32, {2, side}),
                      MakeTensor(v1::DTYPE_F32, {side, side}));
  v1::ResolveRequest request;
  *request.mutable_query() = daemon->QueryFor(matmul.problem());
  CHECK(matmul.CountWrong(Value(daemon->Execute(request, matmul.inputs())).outputs.at(0)) == 0);
}

TEST_CASE("Small products go on after a refusal, beside others and after the daemon's restart") {
  Daemon daemon({"tuning.level=minimal"});
  const Connection client = Value(Connection::Open(daemon.config()));
  const auto count_wrong = [&](int64_t side, size_t inputs = 2) -> StatusOr<int64_t> {
    const v1::Tensor square = MakeTensor(v1::DTYPE_F32, {side, side});
    const Matmul matmul(square, square, square);
    v1::ResolveRequest request;
    *request.mutable_query() = client.QueryFor(matmul.problem());
    const std::array all = matmul.inputs();
    HONE_ASSIGN_OR_RETURN(const Executed executed,
                          client.Execute(request, std::span(all).first(inputs)));
    return matmul.CountWrong(executed.outputs.at(0));
  };
  CHECK(Value(count_wrong(8)) == 0);
  CHECK_ERROR(count_wrong(8, 1), kInvalidArgument, "input 2 is truncated");

  std::vector<std::future<StatusOr<int64_t>>> callers(64);
  for (int64_t i = 0; auto& caller : callers) caller = std::async(count_wrong, 5 + (i++ % 4), 2);
  for (auto& caller : callers) CHECK(Value(caller.get()) == 0);

  for (const int signal : {SIGTERM, SIGKILL}) {
    daemon.Stop(signal);
    daemon.Start();
    CHECK(Value(count_wrong(8)) == 0);
  }
}

TEST_CASE("Execute's answer has its plan unless the caller does without") {
  const Daemon daemon({"tuning.level=minimal"});
  const v1::Tensor square = MakeTensor(v1::DTYPE_F32, {8, 8});
  const Matmul matmul(square, square, square);
  v1::ResolveRequest request;
  *request.mutable_query() = daemon->QueryFor(matmul.problem());
  request.mutable_query()->mutable_device()->set_kind(v1::DEVICE_KIND_CPU);
  for (const bool with_plan : {true, false}) {
    const Executed executed = Value(daemon->Execute(request, matmul.inputs(), {}, {}, with_plan));
    CHECK(executed.answer.plan().steps().empty() != with_plan);
    CHECK(matmul.CountWrong(executed.outputs.at(0)) == 0);
  }
}

TEST_CASE("The gaps of an output hold nothing of an earlier call") {
  const Daemon daemon({"tuning.level=minimal"});
  const auto output = [&](int64_t stride) {
    const v1::Tensor factor = MakeTensor(v1::DTYPE_F32, {8, 8});
    const Matmul matmul(factor, factor, MakeTensor(v1::DTYPE_F32, {8, 8}, {stride, 1}));
    v1::ResolveRequest request;
    *request.mutable_query() = daemon->QueryFor(matmul.problem());
    return Value(daemon->Execute(request, matmul.inputs())).outputs.at(0);
  };
  const std::string zeros(32, '\0');
  CHECK(output(8).substr(32, 32) != zeros);
  CHECK(output(16).substr(32, 32) == zeros);
}

TEST_CASE("Execute refuses data of the wrong size and stores nothing") {
  const Daemon daemon({"server.max_execute_mib=1"});
  v1::ResolveRequest request;
  *request.mutable_query() = QueryOf("matmul m=2 n=2 k=2");
  const std::string data(17, '\0');
  const auto execute = [&](const std::vector<size_t>& sizes) {
    std::vector<std::string_view> inputs;
    inputs.reserve(sizes.size());
    for (const size_t size : sizes) inputs.emplace_back(data.data(), size);
    return daemon->Execute(request, inputs);
  };
  CHECK_ERROR(execute({16, 15}), kInvalidArgument, "input 2 is truncated");
  CHECK_ERROR(execute({17, 16}), kInvalidArgument, "input 1 has more than its 16 bytes");
  CHECK_ERROR(execute({16, 16, 16}), kInvalidArgument, "there are 2 inputs");
  *request.mutable_query() = QueryOf("matmul m=1000 n=1000 k=1000");
  CHECK_ERROR(execute({}), kResourceExhausted, "server.max_execute_mib");
  CHECK(daemon.Stats().tunes() == 0);
}

TEST_CASE("A problem that cannot fit in memory is refused and the daemon carries on") {
  const Daemon daemon({"tuning.level=extensive"});  // It has no proxy.
  CHECK_ERROR(daemon.Tune("matmul m=4000000 n=4000000 k=4000000"), kResourceExhausted,
              "are not free");
  REQUIRE_OK(daemon.Tune("matmul m=4 n=4 k=4"));
  CHECK(daemon.Stats().verdicts() == 1);
}

TEST_CASE("A bundle gives the daemon's plan with the scalars of each request") {
  const Daemon daemon({"tuning.level=minimal"});
  REQUIRE_OK(daemon.Tune("matmul m=8 n=8 k=8 alpha=2"));
  Config config = daemon.config();
  config.bundle = daemon.folder() / "all.hone";
  REQUIRE_OK(WriteFile(config.bundle, [&](const Sink& sink) { return daemon->Export({}, sink); }));
  const Connection offline = Value(Connection::Open(config));

  const std::string problem = "matmul m=8 n=8 k=8 alpha=3";
  const v1::Answer expected = Value(daemon.Tune(problem));
  CHECK(Value(offline.Tune(RequestOf(problem))).plan().DebugString() ==
        expected.plan().DebugString());
  CHECK_ERROR(offline.Tune(RequestOf("matmul m=8 n=8 k=8")), kNotFound, "has no answer");

  v1::TuneRequest spelled = RequestOf(problem);
  v1::Problem& tensors = *spelled.mutable_query()->mutable_problem() = expected.problem();
  (*tensors.mutable_attributes())["alpha"] = "3";
  tensors.clear_outputs();
  CHECK(Value(offline.Tune(spelled)).key() == expected.key());
  tensors.mutable_inputs(0)->set_alignment(4);
  CHECK_ERROR(offline.Tune(spelled), kNotFound, "has no answer");
}

}  // namespace
}  // namespace hone::test
