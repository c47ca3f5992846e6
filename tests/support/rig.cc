#include "tests/support/rig.h"

#include <atomic>
#include <thread>

#include "base/hash.h"
#include "kernels/compile/nvrtc.h"
#include "kernels/launch/gpus.h"
#include "kernels/measure/instruments_code.h"
#include "kernels/measure/probe.h"
#include "tests/support/hopper.h"
#include "tuning/family/plan.h"
#include "tuning/problem/text.h"

namespace hone::test {
namespace {

std::string RecipeOf(const v1::Module& module) {
  return module.source() + PairsText(module.constants());
}

}  // namespace

Rig::Rig(v1::DeviceKind kind)
    : registry_(AllFamilies()),
      described_(kind == v1::DEVICE_KIND_GPU ? Value(ListGpus()).front() : DescribeCpu()),
      loader_({.functions = registry_.AllHostFunctions()}),
      device_(kind == v1::DEVICE_KIND_GPU ? Value(OpenGpu(described_.id())) : OpenCpu()) {
  std::string image;
  if (kind == v1::DEVICE_KIND_GPU) {
    image = Value(kernels::Compile(InstrumentsModule(), InstrumentsCode().sources, environment()))
                .image;
  }
  instruments_ = Value(device_->NewInstruments(image));
}

ProblemInstance Rig::InstanceOf(const v1::Problem& problem) const {
  return Value(registry_.Find(problem, environment()));
}

Launcher Rig::Load(const ProblemInstance& instance, const v1::Strategy& strategy) {
  return Load(Value(instance.Plan(strategy)), instance.code());
}

std::unique_ptr<Testbed> Rig::Open(const ProblemInstance& instance, int64_t slab_bytes) {
  const Reference reference = instance.MakeReference(slab_bytes);
  return Value(Testbed::Open(*device_, *instruments_, instance.problem(),
                             Load(reference.plan, instance.code()), reference.checks,
                             reference.on_host, reference.slab));
}

void Rig::Compile(const std::vector<Candidates>& all, int64_t slab_bytes) {
  std::vector<v1::Plan> plans;
  FamilyCode code;  // Of all their families.
  for (const auto& [instance, strategies] : all) {
    code.sources.insert(instance.code().sources.begin(), instance.code().sources.end());
    plans.push_back(instance.MakeReference(slab_bytes).plan);
    for (const v1::Strategy& strategy : strategies) plans.push_back(Value(instance.Plan(strategy)));
  }
  Compile(std::move(plans), code);
}

void Rig::Verify(const std::vector<Candidates>& all, int64_t slab_bytes) {
  Compile(all, slab_bytes);
  for (const auto& [instance, strategies] : all) {
    const std::unique_ptr<Testbed> testbed = Open(instance, slab_bytes);
    std::vector<Launcher> launchers;
    launchers.reserve(strategies.size());
    for (const v1::Strategy& strategy : strategies) launchers.push_back(Load(instance, strategy));
    for (size_t i = 0; i < launchers.size(); ++i) {
      INFO(instance.label() << " by " << StrategyText(strategies[i]));
      CHECK(testbed->Verify(launchers[i]) == OkStatus());
      REQUIRE_OK(device_->Wait());
    }
  }
}

void Rig::Compile(std::vector<v1::Plan> plans, const FamilyCode& code) {
  std::vector<std::pair<const v1::Module*, StatusOr<Compiled>>> jobs;
  for (v1::Plan& plan : plans) {
    for (const v1::Module* module : ModulesOf(plan)) {
      if (images_.try_emplace(RecipeOf(*module)).second) jobs.emplace_back(module, Compiled());
    }
  }
  std::atomic<size_t> next = 0;
  std::vector<std::jthread> threads;
  while (threads.size() < std::min<size_t>(std::thread::hardware_concurrency(), jobs.size())) {
    threads.emplace_back([&] {
      for (size_t i = next++; i < jobs.size(); i = next++)
        jobs[i].second = kernels::Compile(*jobs[i].first, code.sources, environment());
    });
  }
  threads.clear();
  for (auto& [module, compiled] : jobs)
    images_[RecipeOf(*module)] = Value(std::move(compiled)).image;
}

Launcher Rig::Load(v1::Plan plan, const FamilyCode& code) {
  Compile(std::vector{plan}, code);
  std::map<std::string, std::string> by_hash;
  for (v1::Module* module : ModulesOf(plan)) {
    const std::string& image = images_.at(RecipeOf(*module));
    module->set_hash(Hash(image));
    by_hash[module->hash()] = image;
  }
  return Value(loader_.Load(plan, [&](const std::string& hash) { return by_hash.at(hash); }));
}

}  // namespace hone::test
