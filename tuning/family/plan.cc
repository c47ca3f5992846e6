#include "tuning/family/plan.h"

#include <absl/strings/str_split.h>

#include <algorithm>

#include "base/numbers.h"
#include "tuning/problem/tensor.h"

namespace hone {
namespace {

constexpr std::string_view kNamesMark = "hone-names";

std::vector<std::pair<std::string, std::string>> NotesOf(std::string_view image) {
  std::vector<std::pair<std::string, std::string>> notes;
  if (!image.ends_with(kNamesMark)) return notes;
  image.remove_suffix(kNamesMark.size());
  const std::string table(image.substr(image.rfind('\0') + 1));
  for (const auto line : absl::StrSplit(table, '\n', absl::SkipEmpty()))
    notes.push_back(absl::StrSplit(line, absl::MaxSplits('\t', 1)));
  return notes;
}

}  // namespace

v1::Argument SlotArgument(int slot) {
  v1::Argument argument;
  argument.set_slot(slot);
  return argument;
}

void BindAddress(v1::Argument& record, size_t position, int slot, int64_t offset) {
  std::memcpy(&record.mutable_record()->mutable_bytes()->at(position), &offset, sizeof offset);
  v1::Record::Field& field = *record.mutable_record()->add_fields();
  field.set_position(position);
  field.set_slot(slot);
}

void BindScalar(v1::Argument& record, size_t position, int scalar_slot) {
  v1::Record::Field& field = *record.mutable_record()->add_fields();
  field.set_position(position);
  field.set_scalar_slot(scalar_slot);
}

int64_t ReserveWorkspace(v1::Plan& plan, int64_t bytes) {
  const int64_t offset = RoundUp(plan.workspace_bytes(), kMaxAlignment);
  plan.set_workspace_bytes(offset + bytes);
  return offset;
}

void AddHostCall(v1::Plan& plan, const std::string& function,
                 std::initializer_list<v1::Argument> arguments) {
  v1::HostStep& step = *plan.add_steps()->mutable_host();
  step.set_function(function);
  step.mutable_arguments()->Assign(arguments.begin(), arguments.end());
}

v1::Plan HostPlan(const std::string& function, std::initializer_list<v1::Argument> arguments) {
  v1::Plan plan;
  AddHostCall(plan, function, arguments);
  return plan;
}

std::vector<const v1::Step*> StepsOf(const v1::Plan& plan) {
  std::vector<const v1::Step*> steps;
  for (const v1::Step& step : plan.steps()) {
    if (step.has_nested()) {
      std::ranges::copy(StepsOf(step.nested().plan()), std::back_inserter(steps));
    } else {
      steps.push_back(&step);
    }
  }
  return steps;
}

bool MayUseTensorCores(const v1::Plan& plan) {
  return std::ranges::any_of(StepsOf(plan), [](const v1::Step* step) {
    if (step->has_cublaslt())
      return step->cublaslt().a().dtype() != v1::DTYPE_F32 || step->cublaslt().tf32();
    if (step->has_cudnn())
      return step->cudnn().x().tensor().dtype() != v1::DTYPE_F32 || step->cudnn().numerics().tf32();
    return step->kernel().tensor_cores();
  });
}

std::set<std::string> FeaturesUsed(const v1::Strategy& strategy, const v1::Plan& plan) {
  std::set<std::string> features;
  const auto note = [&](bool used, const std::string& feature) {
    if (used) features.insert(feature);
  };
  if (const auto isa = strategy.words().find("isa"); isa != strategy.words().end())
    note(strategy.kind() != v1::STRATEGY_KIND_CUSTOM && isa->second != "portable", isa->second);
  note(strategy.kind() == v1::STRATEGY_KIND_PARALLEL, "threads");
  for (const v1::Step* step : StepsOf(plan)) {
    const v1::KernelStep& kernel = step->kernel();
    note(kernel.tensor_cores(), "tensor_cores");
    note(std::ranges::any_of(kernel.arguments(), &v1::Argument::has_tensor_map), "tma");
    note(kernel.cluster_blocks() > 1, "clusters");
    note(kernel.overlaps(), "dependent_launch");
    note(step->has_cublaslt(), "cublaslt");
    note(step->has_cudnn(), "cudnn");
  }
  return features;
}

std::vector<v1::Module*> ModulesOf(v1::Plan& plan) {
  std::vector<v1::Module*> modules;
  for (v1::Step& step : *plan.mutable_steps()) {
    if (step.has_kernel()) modules.push_back(step.mutable_kernel()->mutable_module());
    if (step.host().has_module()) modules.push_back(step.mutable_host()->mutable_module());
    if (step.has_nested())
      std::ranges::copy(ModulesOf(*step.mutable_nested()->mutable_plan()),
                        std::back_inserter(modules));
  }
  return modules;
}

// A line of the log is a note without a name.
std::string WithNotes(std::string image, const std::map<std::string, std::string>& symbols,
                      const std::string& log) {
  image += '\0';
  for (const auto& [name, symbol] : symbols) image += fmt::format("{}\t{}\n", name, symbol);
  for (const auto line : absl::StrSplit(log, absl::ByAnyChar({"\n\0", 2}), absl::SkipWhitespace()))
    image += fmt::format("\t{}\n", std::string(line));
  return image += kNamesMark;
}

std::map<std::string, std::string> SymbolsOf(std::string_view image) {
  std::map<std::string, std::string> symbols;
  for (const auto& [name, text] : NotesOf(image)) {
    if (!name.empty()) symbols[name] = text;
  }
  return symbols;
}

std::string CompilerLogOf(std::string_view image) {
  std::string log;
  for (const auto& [name, text] : NotesOf(image)) {
    if (name.empty()) log += text + '\n';
  }
  return log;
}

Status CheckConstraints(const v1::Plan& plan, const v1::Constraints& constraints) {
  if (constraints.has_max_workspace_bytes() &&
      plan.workspace_bytes() > constraints.max_workspace_bytes()) {
    return Ineligible("it needs a workspace of {} bytes, and the caller allows {}",
                      plan.workspace_bytes(), constraints.max_workspace_bytes());
  }
  if (!constraints.has_libraries()) return OkStatus();
  const auto& versions = constraints.libraries().versions();
  const auto check = [&](const char* key, const char* name, const std::string& ours) {
    const auto theirs = versions.find(key);
    if (theirs == versions.end()) return Ineligible("the caller has no {}", name);
    if (ours.empty() || theirs->second.empty() || ours == theirs->second) return OkStatus();
    return Ineligible("it is for {} {}, and the caller has {}", name, ours, theirs->second);
  };
  for (const v1::Step* step : StepsOf(plan)) {
    if (step->has_cublaslt())
      HONE_RETURN_IF_ERROR(check("cublaslt", "cuBLASLt", step->cublaslt().version()));
    if (step->has_cudnn()) HONE_RETURN_IF_ERROR(check("cudnn", "cuDNN", step->cudnn().version()));
  }
  return OkStatus();
}

bool CarriesOver(const v1::Plan& plan) {
  return std::ranges::all_of(StepsOf(plan), [](const v1::Step* step) {
    if (!step->has_cudnn()) return step->cublaslt().suggestion() == 0;
    const v1::CudnnStep& cudnn = step->cudnn();
    return cudnn.suggestion() == 0 && cudnn.x().tensor().shape(1) == cudnn.w().tensor().shape(1);
  });
}

}  // namespace hone
