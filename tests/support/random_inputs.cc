#include "tests/support/random_inputs.h"

#include <cmath>

#include "tests/support/check.h"
#include "tests/support/random_refusals.h"
#include "tuning/measure/trial.h"
#include "tuning/problem/tensor.h"
#include "tuning/problem/text.h"

namespace hone::test {
namespace {

// Calls visit(index, element) for each of the tensor's elements among these bytes.
void ForEachElement(const v1::Tensor& tensor, std::string& bytes, const auto& visit) {
  const std::vector<int64_t> shape(tensor.shape().rbegin(), tensor.shape().rend());
  const std::vector<int64_t> strides(tensor.strides().rbegin(), tensor.strides().rend());
  const bool plain = IsRowMajor(tensor);
  const auto walk = [&]<typename Element>(Element) {
    auto* const elements = reinterpret_cast<Element*>(bytes.data());
    for (int64_t index = 0, count = ElementCount(tensor); index < count; ++index) {
      int64_t offset = plain ? index : 0;
      for (int64_t i = 0, rest = index; !plain && rest > 0; rest /= shape[i++])
        offset += rest % shape[i] * strides[i];
      visit(index, elements[offset]);
    }
  };
  tensor.dtype() == v1::DTYPE_I64 ? walk(i64{}) : WithElement(tensor.dtype(), walk);
}

std::string KindOf(const v1::Strategy& strategy) {
  std::string kind = strategy.name();
  for (const char* flag : {"swap", "ping_pong", "stream_k", "pack", "pointed", "slab"})
    kind += std::to_string(ParameterOf(strategy, flag));
  for (const char* count : {"cluster_m", "cluster_n", "cluster_k", "span"})
    kind += ParameterOf(strategy, count) > 1 ? '+' : '-';
  return kind;
}

Candidates FirstOfEach(Candidates candidates, std::string (*name_of)(const v1::Strategy&)) {
  std::set<std::string> names;
  std::erase_if(candidates.strategies, [&](const v1::Strategy& strategy) {
    return !names.insert(name_of(strategy)).second;
  });
  return candidates;
}

}  // namespace

Candidates EveryStrategy(const ProblemInstance& instance) {
  Candidates candidates{instance, OfferedStrategies(instance)};
  if (instance.environment().kind() == v1::DEVICE_KIND_CPU) return candidates;
  v1::Problem problem = instance.problem();
  for (const char* name : {"hopper", "portable", "patch", "gemv", "stream", "simple"}) {
    (*problem.mutable_attributes())["only"] = name;
    const StatusOr<ProblemInstance> restricted =
        ProblemInstance::Of(instance.family(), problem, instance.environment(),
                            v1::TIMING_MODE_COLD, v1::OBJECTIVE_TIME);
    const Space space = restricted.ok() ? restricted->MakeSpace() : Space();
    for (size_t i = 0; i < space.size(); ++i) candidates.strategies.push_back(space[i]);
  }
  return FirstOfEach(std::move(candidates), StrategyText);
}

Candidates EachKind(const ProblemInstance& instance) {
  return FirstOfEach(EveryStrategy(instance), KindOf);
}

Elements RandomElements(Dice& dice, int64_t count) {
  Elements elements(count);
  for (double& element : elements) element = static_cast<double>(dice.Below(1 << 30)) * 0x1p-29 - 1;
  return elements;
}

Specimen::Specimen(Rig& rig, const v1::Problem& problem, const std::vector<Elements>& inputs)
    : rig_(rig), instance_(rig.InstanceOf(problem)) {
  for (const v1::Tensor& input : instance_.problem().inputs()) {
    REQUIRE(std::ssize(inputs.at(inputs_.size())) == ElementCount(input));
    inputs_.push_back(Upload(input, inputs[inputs_.size()]));
  }
}

std::vector<v1::Strategy> Specimen::Strategies() const {
  const Candidates candidates = EveryStrategy(instance_);
  rig_.Compile({candidates});
  return candidates.strategies;
}

std::vector<Elements> Specimen::OutputsOf(const v1::Strategy& strategy) {
  const auto& outputs = instance_.problem().outputs();
  return Run(rig_.Load(instance_, strategy), {outputs.begin(), outputs.end()});
}

std::vector<Elements> Specimen::ReferenceOutputs() {
  std::vector<v1::Tensor> outputs;
  for (const v1::Tensor& output : instance_.problem().outputs())
    outputs.push_back(Value(Canonical(MakeTensor(v1::DTYPE_F64, {ElementCount(output)}))));
  return Run(rig_.Load(instance_.MakeReference().plan, instance_.code()), outputs);
}

// With no elements, all of it is poison.
void* Specimen::Upload(const v1::Tensor& tensor, const Elements& elements) {
  std::string bytes(SpanBytes(tensor), static_cast<char>(kPoison));
  if (!elements.empty()) {
    ForEachElement(tensor, bytes, [&]<typename Element>(int64_t index, Element& element) {
      if constexpr (!kSame<Element, i64>)
        Narrow(static_cast<Accumulator<Element>>(elements[index]), element);
    });
  }
  const int64_t offset = tensor.alignment() % kMaxAlignment;
  memory_.push_back(Value(rig_.device().Allocate(offset + std::ssize(bytes))));
  REQUIRE_OK(rig_.device().Copy(memory_.back().get() + offset, bytes.data(), std::ssize(bytes)));
  return memory_.back().get() + offset;
}

std::vector<Elements> Specimen::Run(const Launcher& launcher,
                                    const std::vector<v1::Tensor>& outputs) {
  Device& device = rig_.device();
  std::vector<void*> addresses = inputs_;
  for (const v1::Tensor& output : outputs) addresses.push_back(Upload(output, {}));
  const std::shared_ptr<char> workspace = Value(device.Allocate(launcher.workspace_bytes() + 1));
  REQUIRE_OK(device.Set(workspace.get(), kPoison, launcher.workspace_bytes()));
  REQUIRE_OK(launcher.Launch(addresses, workspace.get(), device.stream()));
  std::vector<Elements> results;
  for (const v1::Tensor& output : outputs) {
    std::string bytes(SpanBytes(output), 0);
    REQUIRE_OK(
        device.Copy(bytes.data(), addresses[inputs_.size() + results.size()], std::ssize(bytes)));
    Elements& result = results.emplace_back(ElementCount(output));
    ForEachElement(output, bytes, [to = result.data()](int64_t index, const auto& element) {
      to[index] = static_cast<double>(Widen(element));
    });
  }
  memory_.resize(inputs_.size());
  return results;
}

void CheckSpreadOfNonFinites(Rig& rig, Dice& dice, const ProblemInstance& instance, int planted) {
  const auto kinds_of = [](const Elements& elements) {
    std::string kinds;
    for (const double element : elements) {
      const char infinity = element > 0 ? '+' : '-';
      const char spoiled = std::isinf(element) ? infinity : 'n';
      kinds += std::isfinite(element) ? '.' : spoiled;
    }
    return kinds;
  };
  std::vector<Elements> inputs;
  for (const v1::Tensor& input : instance.problem().inputs())
    inputs.push_back(RandomElements(dice, ElementCount(input)));
  Elements& victim = inputs[planted];
  (dice.OneIn(2) ? victim.front() : victim.back()) = dice.Of({INFINITY, -INFINITY, NAN});
  victim[dice.Below(std::ssize(victim))] = dice.Of({INFINITY, -INFINITY, NAN});
  Specimen specimen(rig, instance.problem(), inputs);
  const std::string expected = kinds_of(specimen.ReferenceOutputs()[0]);
  for (const v1::Strategy& strategy : specimen.Strategies()) {
    INFO(instance.label() << " by " << StrategyText(strategy) << ", input " << planted);
    CHECK(kinds_of(specimen.OutputsOf(strategy)[0]) == expected);
  }
}

}  // namespace hone::test
