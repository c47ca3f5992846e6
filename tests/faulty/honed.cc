// The daemon with the example operation, and a family whose candidates misbehave on request:
//
//   twice n=64 candidates=slow,crash,quick [many=500] [file=PATH]
//
// The first candidate is the default. Besides those in twice.h and twice.cu there are
//   slow, quick, hang   right, after 2 ms, 100 us and 8 s; "t150", "t150b" and so on take 150 us
//   racy, roomy         quick, but not deterministic, or with a workspace
//   spill               writes past the end of its workspace
//   greedy              wants more memory than there is
//   gated, solo         wait for the lock at PATH; crash if somebody else has it
//   fragile, tardy      are killed, or hang, the first time that they run: until PATH exists
//   fickle              is quick until PATH exists, and then slow
// and with `many`, that many more that take about 20 ms.
//
// FAULTY_CARDS=N lists N cards, which all are the first GPU, or else the CPU. Files in the daemon's
// folder say what the monitor sees: "card" of the CPU, and "card#0" and so on of those. One named
// "checksum" changes the family's; "without NAME" or "wrong NAME" there also ends or spoils that
// candidate. "driver" holds the version of the CPU's, and "cpu" the threads and the model that the
// CPU passes for.
#include <absl/strings/str_split.h>

#include <csignal>
#include <fstream>
#include <numeric>
#include <set>

#include "base/file_lock.h"
#include "base/files.h"
#include "base/numbers.h"
#include "embedded/faulty.h"
#include "kernels/families/builtin.h"
#include "listed/examples.h"
#include "server/program.h"
#include "tests/faulty/twice.h"
#include "tuning/family/plan.h"
#include "tuning/measure/trial.h"
#include "tuning/problem/tensor.h"
#include "tuning/problem/text.h"

namespace hone::test {
namespace {

Conduct ConductOf(const std::string& name) {
  const std::map<std::string, Conduct> conducts = {{"crash", Conduct::kCrash},
                                                   {"half_work", Conduct::kHalfWork},
                                                   {"half_output", Conduct::kHalfOutput},
                                                   {"overrun", Conduct::kOverrun},
                                                   {"spill", Conduct::kOverrun},
                                                   {"change_input", Conduct::kChangeInput}};
  return conducts.contains(name) ? conducts.at(name) : Conduct::kRight;
}

// The wrong candidates take no time, so they would win.
i64 MicrosecondsOf(const v1::Strategy& strategy) {
  const std::string& name = strategy.name();
  const std::map<std::string, i64> times = {
      {"slow", 2000}, {"hang", 8'000'000}, {"many", 20'000 + 10 * ParameterOf(strategy, "i")}};
  if (times.contains(name)) return times.at(name);
  if (name[0] == 't' && std::isdigit(name[1]) != 0) return std::stoll(name.substr(1));
  return ConductOf(name) == Conduct::kRight ? 100 : 0;
}

void Spin(i64 microseconds) {
  for (const auto end = Clock::now() + std::chrono::microseconds(microseconds);
       Clock::now() < end;) {
  }
}

void RunCandidate(std::span<void* const> arguments) {
  Spin(ValueOf<i64>(arguments[5]));
  Twice(ValueOf<Conduct>(arguments[0]), ValueOf<float*>(arguments[1]),
        ValueOf<float*>(arguments[2]), ValueOf<i64>(arguments[3]), ValueOf<float*>(arguments[4]));
}

void RunReference(std::span<void* const> arguments) {
  for (i64 i = 0; i < ValueOf<i64>(arguments[2]); ++i)
    ValueOf<double*>(arguments[1])[i] = 2.0 * ValueOf<float*>(arguments[0])[i];
}

void UseFile(std::span<void* const> arguments) {
  const std::string name = static_cast<const char*>(arguments[0]);
  const std::filesystem::path path = static_cast<const char*>(arguments[1]);
  if (name == "gated") {
    while (absl::IsAlreadyExists(FileLock::Try(path, "").status())) usleep(1000);
  } else if (name == "solo") {
    const FileLock alone = FileLock::Try(path, "").value();
    Spin(500);
  } else if (name == "fickle") {
    if (std::filesystem::exists(path)) Spin(2000);
  } else if (name == "wobbly") {  // Its second run is its first sample.
    const std::string runs = ReadFile(path).value_or("") + "x";
    if (WriteFile(path, {runs}).ok() && runs.size() == 2) raise(SIGKILL);
  } else if (!std::filesystem::exists(path) && WriteFile(path, {""}).ok()) {
    if (name == "fragile") raise(SIGKILL);
    Spin(8'000'000);
  }
}

v1::Argument TextArgument(const std::string& text) {
  v1::Argument argument;
  argument.set_scalar(text + '\0');
  return argument;
}

std::filesystem::path Beside(const std::string& name) {
  const char* const folder = std::getenv("FAULTY_FOLDER");
  return std::filesystem::path(folder == nullptr ? "." : folder) / name;
}

class CardInFile final : public server::Monitor {
 public:
  server::DeviceState Read(const std::string& device) const override {
    const size_t mark = std::min(device.find('#'), device.size());
    const StatusOr<std::string> words = ReadFile(Beside("card" + device.substr(mark)));
    if ((device != "cpu" && mark == device.size()) || !words.ok()) return real_->Read(device);
    const auto says = [&](const char* word) { return words->find(word) != std::string::npos; };
    server::DeviceState state{.busy = says("busy"),
                              .throttled = says("throttled"),
                              .exclusive = says("exclusive"),
                              .free_bytes = says("full") ? 0 : INT64_MAX,
                              .processes = says("shared") ? 99 : 0};
    if (words->starts_with("free=")) state.free_bytes = std::stoll(words->substr(5));
    return state;
  }

  void Amend(v1::ListDevicesResponse& probed) const override {
    if (const StatusOr<std::string> driver = ReadFile(Beside("driver")); driver.ok()) {
      v1::Environment& cpu = *probed.mutable_devices()->rbegin()->mutable_environment();
      (*cpu.mutable_versions())["driver"] = *driver;
    }
    if (std::ifstream file(Beside("cpu")); file) {
      v1::Environment& cpu = *probed.mutable_devices()->rbegin()->mutable_environment();
      int threads = 0;
      std::getline(file >> threads >> std::ws, *cpu.mutable_model());
      cpu.set_processors(threads);
    }
    const char* const count = std::getenv("FAULTY_CARDS");
    if (count == nullptr) return;
    const v1::Device cpu = *probed.devices().rbegin();
    v1::Device card = probed.devices(0);
    if (card.id() == cpu.id()) card.mutable_environment()->set_model("The CPU as a card");
    probed.clear_devices();
    for (int i = 0; i < std::stoi(count); ++i) {
      v1::Device& twin = *probed.add_devices() = card;
      twin.set_id(fmt::format("{}#{}", card.id(), i));
    }
    *probed.add_devices() = cpu;
  }

 private:
  std::unique_ptr<server::Monitor> real_ = server::NewNvmlMonitor();
};

v1::Plan PlanOn(const v1::Environment& environment, const std::string& function,
                std::initializer_list<v1::Argument> arguments) {
  if (environment.kind() == v1::DEVICE_KIND_CPU) return HostPlan(function, arguments);
  v1::KernelStep kernel;
  kernel.mutable_module()->set_source("tests/faulty/twice.cu");
  kernel.set_function(function);
  kernel.mutable_grid()->set_x(1);
  kernel.mutable_block()->set_x(1);
  kernel.mutable_arguments()->Assign(arguments.begin(), arguments.end());
  return KernelPlan(kernel);
}

class Faulty final : public Family {
 public:
  const FamilyCode& code() const override { return code_; }

  StatusOr<Description> Describe(const v1::Problem& request) const override {
    Description description{.problem = request, .label = "twice" + PairsText(request.attributes())};
    HONE_ASSIGN_OR_RETURN(const int64_t n, ParseCount(request.attributes().at("n")));
    HONE_ASSIGN_OR_RETURN(*description.problem.add_inputs(),
                          Canonical(MakeTensor(v1::DTYPE_F32, {n})));
    *description.problem.add_outputs() = description.problem.inputs(0);
    return description;
  }

  void Fill(const v1::Problem& problem, const v1::Environment&, Space& space) const override {
    for (const auto name : absl::StrSplit(problem.attributes().at("candidates"), ',')) {
      space.Add(Guess{MakeStrategy(v1::STRATEGY_KIND_CUSTOM, std::string(name))});
    }
    if (!problem.attributes().contains("many")) return;
    std::vector<int64_t> values(std::stoul(problem.attributes().at("many")));
    std::iota(values.begin(), values.end(), 0);
    space.Add(Grid{MakeStrategy(v1::STRATEGY_KIND_CUSTOM, "many"), {{"i", values}}});
  }

  StatusOr<v1::Plan> Plan(const v1::Problem& problem, const v1::Environment& environment,
                          const v1::Strategy& strategy) const override {
    const std::string& name = strategy.name();
    if (code_.checksum == "without " + name) return Ineligible("there is no such candidate");
    const Conduct conduct =
        code_.checksum == "wrong " + name ? Conduct::kHalfWork : ConductOf(name);
    v1::Plan plan =
        PlanOn(environment, "candidate",
               {ScalarArgument(conduct), SlotArgument(0), SlotArgument(name == "spill" ? 2 : 1),
                ScalarArgument(problem.inputs(0).shape(0)), ScalarArgument(uintptr_t{0}),
                ScalarArgument(MicrosecondsOf(strategy))});
    plan.set_nondeterministic(name == "racy");
    if (name == "greedy") plan.set_workspace_bytes(int64_t{1} << 50);
    if (name == "spill") plan.set_workspace_bytes(SpanBytes(problem.outputs(0)));
    if (name == "broken") (*ModulesOf(plan).at(0)->mutable_constants())["BROKEN"] = "1";
    if (name == "huge") (*ModulesOf(plan).at(0)->mutable_constants())["HUGE"] = "1";
    if (name == "roomy") plan.set_workspace_bytes(8 << 20);
    if (std::set<std::string>{"gated", "solo", "fragile", "tardy", "wobbly", "fickle"}.contains(
            name)) {
      plan.MergeFrom(
          HostPlan("file", {TextArgument(name), TextArgument(problem.attributes().at("file"))}));
    }
    return plan;
  }

  Reference MakeReference(const v1::Problem& problem,
                          const v1::Environment& environment) const override {
    return {.plan = PlanOn(
                environment, "reference",
                {SlotArgument(0), SlotArgument(1), ScalarArgument(problem.inputs(0).shape(0))}),
            .checks = {worker::Check()}};
  }

 private:
  FamilyCode code_{
      .operation = "twice",
      .checksum = ReadFile(Beside("checksum")).value_or(embedded::kChecksum),
      .sources = embedded::Sources(),
      .host_functions = {
          {"candidate", RunCandidate}, {"reference", RunReference}, {"file", UseFile}}};
};

}  // namespace
}  // namespace hone::test

int main(int argc, char** argv) {
  hone::Registry registry = hone::kernels::BuiltinFamilies();
  hone::kernels::examples::Register(registry);
  registry.Add(std::make_unique<hone::test::Faulty>());
  return hone::server::DaemonMain(argc, argv, registry, hone::test::CardInFile());
}
