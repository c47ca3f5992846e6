#include "tuning/family/registry.h"

#include <fmt/format.h>

#include <algorithm>
#include <ranges>

#include "tuning/family/placement.h"
#include "tuning/family/plan.h"
#include "tuning/problem/numerics.h"
#include "tuning/problem/parts.h"
#include "tuning/problem/tensor.h"
#include "tuning/problem/text.h"

namespace hone {
namespace {

Status MakeCanonical(std::string_view role,
                     google::protobuf::RepeatedPtrField<v1::Tensor>& tensors) {
  for (int i = 0; i < tensors.size(); ++i) {
    StatusOr<v1::Tensor> canonical = Canonical(std::move(tensors[i]));
    if (!canonical.ok()) return Within(fmt::format("{} {}", role, i + 1), canonical.status());
    tensors[i] = *std::move(canonical);
  }
  return OkStatus();
}

StatusOr<Description> Describe(const Family& family, v1::Problem request, v1::DeviceKind kind) {
  if (request.has_numerics()) {
    HONE_RETURN_IF_ERROR(SettleNumerics(*request.mutable_numerics(), family.code().reduces,
                                        kind != v1::DEVICE_KIND_CPU));
  }
  HONE_RETURN_IF_ERROR(MakeCanonical("input", *request.mutable_inputs()));
  HONE_RETURN_IF_ERROR(MakeCanonical("output", *request.mutable_outputs()));
  if (std::ranges::any_of(request.outputs(), MayOverlap)) {
    return BadInput("an output's strides make its elements overlap");
  }
  return family.Describe(request);
}

v1::Environment RelevantTo(const FamilyCode& code, v1::Environment environment) {
  for (const char* library : kVendorLibraries) {
    if (!code.libraries.contains(library)) environment.mutable_versions()->erase(library);
  }
  return environment;
}

}  // namespace

ProblemInstance::ProblemInstance(std::shared_ptr<const Family> family, Description description,
                                 const v1::Environment& environment, v1::TimingMode mode,
                                 v1::Objective objective)
    : family_(std::move(family)) {
  v1::Key key = MakeKey(std::move(description.problem), RelevantTo(code(), environment),
                        code().ChecksumOn(environment.kind()), mode, code().measured_by, objective);
  const v1::Problem& problem = key.problem();
  description.form =
      fmt::format("{} {}{}", problem.operation(),
                  description.sizes.empty() ? ProblemText(problem) : description.form,
                  NumericsText(problem.numerics()));
  facts_ = std::make_shared<Facts>(Facts{std::move(description), std::move(key)});
}

ProblemInstance::Facts& ProblemInstance::OwnFacts() {
  return *(facts_ = std::make_shared<Facts>(*facts_));
}

StatusOr<ProblemInstance> ProblemInstance::Of(std::shared_ptr<const Family> family,
                                              v1::Problem request,
                                              const v1::Environment& environment,
                                              v1::TimingMode mode, v1::Objective objective) {
  StatusOr<Description> description = Describe(*family, std::move(request), environment.kind());
  if (!description.ok()) return Within(family->code().operation, description.status());
  return ProblemInstance(std::move(family), *std::move(description), environment, mode, objective);
}

int64_t ProblemInstance::Rows() const {
  return joining().splits && LiesInRows(problem()) ? problem().inputs(0).shape(0) : 0;
}

Space ProblemInstance::MakeSpace(const std::vector<v1::Strategy>& only, Breadth breadth) const {
  Space space(
      [this](const v1::Strategy& strategy) -> std::optional<Drawbacks> {
        const StatusOr<v1::Plan> plan = Plan(strategy);
        if (!plan.ok()) return std::nullopt;
        return Drawbacks{plan->nondeterministic(), plan->workspace_bytes()};
      },
      SIZE_MAX, breadth, ceilings_);
  for (const v1::Strategy& strategy : only) space.Add(Guess{strategy});
  if (only.empty()) family_->Fill(problem(), environment(), space);
  return space;
}

std::optional<v1::Strategy> ProblemInstance::BestGuess(const Usable& usable) const {
  std::optional<v1::Strategy> first;
  Space one(
      [&](const v1::Strategy& strategy) -> std::optional<Drawbacks> {
        if (first) return Drawbacks();
        const StatusOr<v1::Plan> plan = Plan(strategy);
        if (!plan.ok() || !usable(strategy, *plan)) return std::nullopt;
        first = strategy;
        return Drawbacks();
      },
      1, Breadth::kLikely, ceilings_);
  family_->Fill(problem(), environment(), one);
  return first;
}

StatusOr<v1::Plan> ProblemInstance::Plan(const v1::Strategy& strategy) const {
  HONE_ASSIGN_OR_RETURN(v1::Plan plan, family_->Plan(problem(), environment(), strategy));
  if (plan.nondeterministic() && problem().numerics().deterministic()) {
    return Ineligible("its result can differ from run to run");
  }
  if (problem().numerics().has_tensor_cores() && MayUseTensorCores(plan))
    return Ineligible("it may use the tensor cores");
  for (const v1::Tensor* tensor : TensorsOf(problem())) plan.add_alignments(tensor->alignment());
  return plan;
}

Reference ProblemInstance::MakeReference(int64_t slab_bytes) const {
  Reference reference = family_->MakeReference(problem(), environment());
  if (!reference.checks.empty() && reference.checks.back().has_sum_error()) slab_bytes /= 2;
  const int cut_outputs =
      joining().splits ? problem().outputs_size() : int{joining().splits_first_output};
  if (const std::optional<v1::Problem> slab = SlabOf(problem(), cut_outputs, slab_bytes)) {
    // The checks stay those of the whole problem.
    if (StatusOr<Description> part = Describe(*family_, *slab, environment().kind()); part.ok()) {
      reference.plan = family_->MakeReference(part->problem, environment()).plan;
      reference.slab = std::move(part->problem);
    }
  }
  for (const v1::Tensor* tensor : TensorsOf(reference.slab ? *reference.slab : problem())) {
    reference.plan.add_alignments(tensor->alignment());
    for (v1::Plan& plan : reference.stand_ins) plan.add_alignments(tensor->alignment());
  }
  return reference;
}

void ProblemInstance::SetOwner(const std::string& owner) {
  if (owner == key().owner()) return;
  v1::Key& key = OwnFacts().key;
  key.set_owner(owner);
  key.set_id(IdOf(key));
}

void ProblemInstance::Stamp(v1::Verdict& verdict) const {
  *verdict.mutable_key() = key();
  verdict.set_label(label());
  verdict.set_form(form());
  verdict.mutable_sizes()->Assign(sizes().begin(), sizes().end());
  verdict.mutable_roofline()->set_operations(cost().operations);
  verdict.mutable_roofline()->set_bytes(cost().bytes_read + cost().bytes_written);
}

void Registry::Add(std::unique_ptr<const Family> family) {
  const std::string operation = family->code().operation;
  families_[operation] = std::move(family);
}

StatusOr<ProblemInstance> Registry::Find(v1::Problem request, const v1::Environment& environment,
                                         v1::TimingMode mode, v1::Objective objective) const {
  const auto found = families_.find(request.operation());
  if (found == families_.end()) {
    return BadInput(
        "unknown operation '{}'; the operations are: {}; `hone list` has the names and keys of "
        "programs' own kernels",
        request.operation(), fmt::join(std::views::keys(families_), ", "));
  }
  const bool places = environment.kind() == v1::DEVICE_KIND_MACHINE;
  return ProblemInstance::Of(places ? NewPlacementFamily(found->second) : found->second,
                             std::move(request), environment, mode, objective);
}

StatusOr<ProblemInstance> Registry::Part(const ProblemInstance& whole, int64_t rows,
                                         const v1::Environment& environment) const {
  HONE_ASSIGN_OR_RETURN(ProblemInstance part,
                        Find(rows == 0 ? whole.problem() : WithRows(whole.problem(), rows),
                             environment, whole.key().timing_mode(), whole.key().objective()));
  if (part.scalars() != whole.scalars()) part.OwnFacts().description.scalars = whole.scalars();
  return part;
}

HostFunctions Registry::AllHostFunctions() const {
  HostFunctions all;
  for (const auto& family : std::views::values(families_)) {
    all.insert(family->code().host_functions.begin(), family->code().host_functions.end());
  }
  return all;
}

}  // namespace hone
