#include "tests/fuzz/targets.h"

#include <absl/strings/str_replace.h>
#include <unistd.h>

#include <fstream>

#include "base/hash.h"
#include "client/formats/definition.h"
#include "client/formats/npy.h"
#include "client/formats/recorded_space.h"
#include "client/formats/tunable_op.h"
#include "kernels/families/builtin.h"
#include "kernels/launch/launcher.h"
#include "tests/fuzz/seeds.h"
#include "tests/support/environments.h"
#include "tuning/family/offer.h"
#include "tuning/family/placement.h"
#include "tuning/family/plan.h"
#include "tuning/problem/tensor.h"
#include "tuning/problem/text.h"
#include "tuning/verdict/bundle.h"
#include "tuning/verdict/verdict.h"

namespace hone::fuzz {
namespace {

using Seeds = std::vector<std::string>;

void Promise(bool kept, std::string_view promise) {
  if (kept) return;
  fmt::print(stderr, "broken promise: {}\n", promise);
  std::abort();
}

template <typename Message>
StatusOr<Message> Parsed(const std::string& bytes) {
  Message message;
  if (!message.ParseFromString(bytes)) return BadInput("it is no message");
  return message;
}

const Registry& Families() {
  static const Registry kRegistry = kernels::BuiltinFamilies();
  return kRegistry;
}

std::array<v1::Environment, 3> Devices() {
  return {test::Gpu(), test::Cpu(), MachineOf(test::Cpu(), std::array{test::Gpu()})};
}

std::optional<v1::Strategy> DefaultOf(const ProblemInstance& instance) {
  return instance.BestGuess([](const v1::Strategy&, const v1::Plan&) { return true; });
}

// What the daemon does with a problem before anything runs.
Status Prepare(const ProblemInstance& instance) {
  const std::optional<v1::Strategy> strategy = DefaultOf(instance);
  if (!strategy) return OkStatus();
  const StatusOr<v1::Plan> plan = instance.Plan(*strategy);
  Promise(plan.ok() && plan->workspace_bytes() >= 0, "the default has a plan");
  if (instance.environment().kind() != v1::DEVICE_KIND_MACHINE) instance.MakeReference();
  return OkStatus();
}

Status Ask(const v1::Problem& problem) {
  for (const v1::Environment& device : Devices()) {
    HONE_ASSIGN_OR_RETURN(const ProblemInstance instance, Families().Find(problem, device));
    const StatusOr<ProblemInstance> again = Families().Find(instance.problem(), device);
    Promise(again.ok() && again->key().id() == instance.key().id(), "a key's problem has that key");
    HONE_RETURN_IF_ERROR(Prepare(instance));
  }
  return OkStatus();
}

Status Ask(const StatusOr<std::vector<WorkloadLine>>& lines) {
  HONE_RETURN_IF_ERROR(lines.status());
  for (const WorkloadLine& line : *lines) HONE_RETURN_IF_ERROR(Ask(line.problem));
  return OkStatus();
}

Status ReadProblems(const std::string& text) { return Ask(ParseWorkload(text, "input")); }

Status ReadCsv(const std::string& text) {
  std::vector<std::string> warnings;
  return ParseTunableOpCsv(text, "input", warnings).status();
}

Status ReadRequest(const std::string& bytes) {
  HONE_ASSIGN_OR_RETURN(const auto problem, Parsed<v1::Problem>(bytes));
  return Ask(problem);
}

// A hint or an imported verdict can pair any strategy with any problem.
Status ReadStrategy(const std::string& bytes) {
  HONE_ASSIGN_OR_RETURN(const auto pair, Parsed<v1::Answer>(bytes));
  for (const v1::Environment& device : Devices()) {
    HONE_ASSIGN_OR_RETURN(const ProblemInstance instance, Families().Find(pair.problem(), device));
    if (!instance.Plan(pair.strategy()).ok()) continue;
    instance.family()->MakeEstimator(instance.problem(), device)(pair.strategy());
    return OkStatus();
  }
  return BadInput("it is eligible nowhere");
}

// A copy's size and a loop's count are taken on trust, as a kernel's code is, so those do not run.
bool OnlyCalls(const v1::Plan& plan) {
  return plan.loops().empty() && std::ranges::all_of(plan.steps(), [](const v1::Step& step) {
           return step.has_nested() ? OnlyCalls(step.nested().plan()) : step.has_host();
         });
}

Status ReadPlan(const std::string& bytes) {
  static const kernels::Loader kLoader([] {
    kernels::HostCode code{Families().AllHostFunctions()};
    for (auto& entry : code.functions) entry.second = [](std::span<void* const>) {};
    return code;
  }());
  alignas(kMaxAlignment) static std::array<char, kMaxAlignment> memory;
  HONE_ASSIGN_OR_RETURN(const auto plan, Parsed<v1::Plan>(bytes));
  FeaturesUsed({}, plan);
  HONE_ASSIGN_OR_RETURN(
      const kernels::Launcher launcher,
      kLoader.Load(plan, [](const std::string&) { return BadInput("there are no modules"); }));
  const std::vector<void*> tensors(plan.alignments_size(), memory.data());
  return OnlyCalls(plan) ? launcher.Launch(tensors, memory.data(), {}) : OkStatus();
}

Status ReadExpression(const std::string& text) {
  using Value = Expression::Value;
  HONE_ASSIGN_OR_RETURN(const auto expression, Expression::Parse(text, {"n", "x", "word"}));
  const std::array values = {Value(int64_t{7}), Value(2.5), *Expression::ValueOf("'a'")};
  return expression.Evaluate(values).status();
}

Status ReadArray(const std::string& content) {
  HONE_ASSIGN_OR_RETURN(Array array, ParseNpy(content));
  array = InRowMajorOrder(std::move(array));
  HONE_ASSIGN_OR_RETURN(const std::string header, NpyHeader(array.tensor));
  const StatusOr<Array> again = ParseNpy(header + array.bytes);
  Promise(again.ok() && again->bytes == array.bytes, "an array reads back");
  return OkStatus();
}

Status ReadRecording(const std::string& content) {
  ParseRanking(content).IgnoreError();
  return ParseRecording(content).status();
}

Status Define(const StatusOr<v1::Definition>& definition) {
  HONE_RETURN_IF_ERROR(definition.status());
  HONE_ASSIGN_OR_RETURN(const auto family, Families().definer()(*definition));
  v1::Problem problem;
  problem.set_operation(definition->operation());
  HONE_ASSIGN_OR_RETURN(
      const ProblemInstance instance,
      ProblemInstance::Of(family, problem, test::Gpu(), v1::TIMING_MODE_COLD, v1::OBJECTIVE_TIME));
  return Prepare(instance);
}

StatusOr<v1::Definition> DefinitionIn(const std::string& name, const std::string& text) {
  const auto folder =
      std::filesystem::temp_directory_path() / fmt::format("hone-fuzz-{}", getpid());
  create_directory(folder);
  std::ofstream(folder / "k.cu") << "__global__ void k() {}\n";
  std::ofstream(folder / name) << text;
  StatusOr<v1::Definition> definition = ReadDefinition(folder / name);
  remove_all(folder);
  return definition;
}

Status ReadT1File(const std::string& text) { return Define(DefinitionIn("k.json", text)); }
Status ReadTomlFile(const std::string& text) { return Define(DefinitionIn("k.toml", text)); }
Status ReadDefined(const std::string& bytes) { return Define(Parsed<v1::Definition>(bytes)); }

Status ReadOffer(const std::string& bytes) {
  HONE_ASSIGN_OR_RETURN(const auto offer, Parsed<v1::Offer>(bytes));
  HONE_ASSIGN_OR_RETURN(const ProblemInstance instance, InstanceOf(offer, test::Cpu()));
  const Space space = instance.MakeSpace();
  for (size_t i = 0; i < space.size(); ++i)
    Promise(space.Find(space[i]) == i, "a space finds its own strategies");
  return OkStatus();
}

// No mutation would get past the checksum, so the input is what comes before it.
Status ReadUnsealedBundle(const std::string& bytes) {
  return ReadBundle(bytes + Hash(bytes), [](const Parcel& parcel) {
    Precedence(parcel.entry.verdict());
    return Pinned(parcel.entry.verdict(), "", "").status();
  });
}

std::string BundleSeed(const ProblemInstance& instance) {
  Parcel parcel{{}, {{Hash("image"), "image"}}};
  v1::Verdict& verdict = *parcel.entry.mutable_verdict();
  instance.Stamp(verdict);
  verdict.mutable_origin()->set_fingerprint("0123abcd");
  *verdict.add_ranking()->mutable_strategy() = DefaultOf(instance).value_or(v1::Strategy());
  (*parcel.entry.mutable_finished()->mutable_recipes())["recipe"] = Hash("image");
  std::string bytes;
  BundleWriter writer([&](std::string_view piece) {
    bytes += piece;
    return OkStatus();
  });
  writer.Add(parcel).IgnoreError();
  return bytes;
}

std::string OfferSeed() {
  v1::Offer offer;
  *offer.mutable_query()->mutable_problem() = *ParseProblem("mine rows=4 mode=fast");
  offer.set_checksum("1");
  for (const int tier : {0, 1}) {
    v1::Candidates& table = *offer.add_candidates();
    table.set_name(fmt::format("tier{}", tier));
    table.set_tier(tier);
    table.add_parameters("size");
    for (const int value : {1, 2, 4}) table.add_values(value);
  }
  return offer.SerializeAsString();
}

// One strategy of each name, and on the CPU its plan.
void AddSeeds(const ProblemInstance& instance, std::map<std::string, Target>& targets) {
  const Space space = instance.MakeSpace();
  std::set<int64_t> names;
  for (size_t i = 0; i < space.size(); ++i) {
    if (!names.insert(space.names()[i]).second) continue;
    v1::Answer pair;
    *pair.mutable_problem() = instance.problem();
    *pair.mutable_strategy() = space[i];
    targets["strategy"].seeds.push_back(pair.SerializeAsString());
    if (instance.environment().kind() == v1::DEVICE_KIND_CPU)
      targets["plan"].seeds.push_back(instance.Plan(space[i])->SerializeAsString());
  }
}

}  // namespace

std::map<std::string, Target> Targets() {
  const std::string matrix =
      *NpyHeader(*Canonical(MakeTensor(v1::DTYPE_I16, {2, 3}))) + "abcdefghijkl";
  std::map<std::string, Target> targets = {
      {"csv", {ReadCsv, {kCsv}}},
      {"definition",
       {ReadDefined,
        {DefinitionIn("k.json", kT1).value().SerializeAsString(),
         DefinitionIn("k.toml", kToml).value().SerializeAsString()}}},
      {"expression", {ReadExpression, Seeds(kExpressions.begin(), kExpressions.end())}},
      {"npy", {ReadArray, {matrix, absl::StrReplaceAll(matrix, {{"False", "True "}, {"<", ">"}})}}},
      {"offer", {ReadOffer, {OfferSeed()}}},
      {"plan", {ReadPlan, {}}},
      {"problem", {ReadProblems, Seeds(kProblems.begin(), kProblems.end())}},
      {"recording", {ReadRecording, Seeds(kRecordings.begin(), kRecordings.end())}},
      {"request", {ReadRequest, {}}},
      {"strategy", {ReadStrategy, {}}},
      {"t1", {ReadT1File, {kT1}}},
      {"toml", {ReadTomlFile, {kToml}}}};
  for (const char* text : kProblems) {
    const v1::Problem problem = ParseProblem(text).value();
    for (const v1::Environment& device : Devices())
      AddSeeds(Families().Find(problem, device).value(), targets);
    const ProblemInstance instance = *Families().Find(problem, test::Cpu());
    targets["request"].seeds.push_back(instance.problem().SerializeAsString());
    targets.insert({"bundle", {ReadUnsealedBundle, {BundleSeed(instance)}}});
  }
  return targets;
}

}  // namespace hone::fuzz
