#include "client/cpp/connection/offline_bundle.h"

#include <ranges>

#include "base/machine.h"
#include "client/formats/text_file.h"
#include "kernels/launch/gpus.h"
#include "tuning/expression/element.h"
#include "tuning/family/offer.h"
#include "tuning/family/plan.h"
#include "tuning/problem/cuda_version.h"
#include "tuning/problem/tensor.h"
#include "tuning/problem/text.h"
#include "tuning/verdict/verdict.h"

namespace hone::internal {
namespace {

const std::string& CodeOf(const v1::Entry& entry) {
  const v1::Key& key = entry.verdict().key();
  return key.measured_by() == kMeasuredByClient ? key.candidates() : entry.finished().definition();
}

// The GPU that is meant; none for the CPU.
StatusOr<std::optional<v1::Environment>> GpuMeantBy(const v1::DeviceSelector& selector) {
  if (selector.kind() == v1::DEVICE_KIND_CPU) return std::nullopt;
  const std::vector<v1::Device> gpus = kernels::ListGpus().value_or(std::vector<v1::Device>());
  for (int i = 0; i < std::ssize(gpus); ++i) {
    if (selector.uuid().empty() ? selector.index() == i : selector.uuid() == gpus[i].id())
      return gpus[i].environment();
  }
  if (selector.kind() == v1::DEVICE_KIND_UNSPECIFIED) return std::nullopt;
  return absl::FailedPreconditionError("this process does not see that GPU");
}

// Whether the caller's driver can load the modules that were compiled where a verdict was measured.
Status CheckLoadable(const v1::Entry& entry, const std::optional<v1::Environment>& gpu) {
  const v1::Environment& measured = entry.verdict().key().environment();
  if (!gpu || entry.finished().recipes().empty()) return OkStatus();
  return CheckRunsOn(*gpu,
                     std::max(CudaVersion::Parse(VersionOf(measured, "nvrtc")),
                              CudaVersion::Parse(VersionOf(measured, "nvcc"))),
                     "its code");
}

v1::Answer AnswerOf(const v1::Verdict& verdict, const v1::Ranked& chosen) {
  v1::Answer answer;
  *answer.mutable_problem() = verdict.key().problem();
  *answer.mutable_strategy() = chosen.strategy();
  answer.set_label(verdict.label());
  answer.set_key(verdict.key().id());
  answer.set_device(verdict.key().environment().model());
  answer.set_source(verdict.has_pin() ? v1::SOURCE_PINNED : v1::SOURCE_CACHE);
  answer.set_saved(true);
  Cite(verdict, chosen, answer);
  return answer;
}

Status SetScalars(const v1::Problem& request, v1::Plan& plan) {
  for (v1::Scalar& scalar : *plan.mutable_scalars()) {
    const auto given = request.attributes().find(scalar.name());
    if (given == request.attributes().end()) continue;
    const StatusOr<std::string> bytes = ScalarBytes(given->second, scalar.dtype());
    if (!bytes.ok()) return Within(scalar.name(), bytes.status());
    scalar.set_value(*bytes);
  }
  return OkStatus();
}

}  // namespace

StatusOr<std::unique_ptr<const OfflineBundle>> OfflineBundle::Open(
    const std::filesystem::path& path) {
  auto offline = std::make_unique<OfflineBundle>();
  HONE_ASSIGN_OR_RETURN(offline->bytes_, ReadInput(path));
  offline->name_ = path;
  offline->cpu_ = CpuName();
  const auto take_verdict = [&](Parcel parcel) {
    offline->entries_.push_back(std::move(parcel.entry));
    offline->images_.merge(parcel.images);
    return OkStatus();
  };
  const auto take_artifact = [&](const v1::Artifact& artifact, Content content) {
    if (artifact.owner().empty())
      offline->artifacts_[artifact.key()] = {artifact, std::move(content)};
    return OkStatus();
  };
  HONE_RETURN_IF_ERROR(
      Within(offline->name_, ReadBundle(offline->bytes_, take_verdict, take_artifact)));
  if (offline->artifacts_.empty()) std::string().swap(offline->bytes_);
  offline->Index();
  return offline;
}

StatusOr<Obtained> OfflineBundle::Obtain(const v1::ObtainRequest& request) const {
  Obtained obtained;
  const auto found = artifacts_.find(request.key());
  if (found == artifacts_.end()) return obtained;
  const auto& [artifact, content] = found->second;
  obtained.artifact = artifact;
  if (request.held()) return obtained;
  HONE_RETURN_IF_ERROR(CopyChecked(artifact, content, [&](std::string_view piece) {
    obtained.content += piece;
    return OkStatus();
  }));
  return obtained;
}

void OfflineBundle::Index() {
  for (const v1::Entry& entry : entries_) {
    for (const auto& [strategy, plan] : entry.finished().plans()) {
      for (const v1::Scalar& scalar : plan.scalars())
        scalars_[entry.verdict().key().problem().operation()].insert(scalar.name());
    }
  }
  for (const v1::Entry& entry : entries_) {
    const v1::Problem& whole = entry.verdict().key().problem();
    std::vector<v1::Problem> problems = {whole, entry.finished().asked()};
    // Outputs that a request leaves out are row-major, and fully aligned.
    const auto is_plain = [](const v1::Tensor& output) {
      return TensorText(output).ends_with(']') && TensorText(output).find(':') == std::string::npos;
    };
    if (std::ranges::all_of(whole.outputs(), is_plain))
      problems.emplace_back(whole).clear_outputs();
    for (v1::Problem& problem : problems) {
      if (const auto spelling = Spelling(std::move(problem))) index_.emplace(*spelling, &entry);
    }
  }
}

// A scalar's value is no part of it.
std::optional<std::string> OfflineBundle::Spelling(v1::Problem problem) const {
  for (auto* tensors : {problem.mutable_inputs(), problem.mutable_outputs()}) {
    for (v1::Tensor& tensor : *tensors) {
      StatusOr<v1::Tensor> canonical = Canonical(tensor);
      if (!canonical.ok()) return std::nullopt;
      tensor = *std::move(canonical);
    }
  }
  if (const auto names = scalars_.find(problem.operation()); names != scalars_.end()) {
    for (auto& [name, value] : *problem.mutable_attributes()) {
      if (names->second.contains(name)) value.clear();
    }
  }
  return ProblemText(problem);
}

// Of several that fit, which differ in the versions that measured them, the latest that the driver
// can load answers.
StatusOr<const v1::Entry*> OfflineBundle::Find(const v1::Query& query,
                                               const std::string& code) const {
  HONE_ASSIGN_OR_RETURN(const std::optional<v1::Environment> gpu, GpuMeantBy(query.device()));
  const auto fits = [&](const v1::Environment& measured) {
    if (measured.kind() == v1::DEVICE_KIND_CPU)
      return measured.model().starts_with(cpu_ + " (") &&
             (!gpu || (!query.definition().empty() &&
                       query.device().kind() == v1::DEVICE_KIND_UNSPECIFIED));
    return gpu && measured.model() == gpu->model() && measured.processors() == gpu->processors();
  };
  const auto rank = [&](const v1::Entry* entry) {
    const v1::Verdict& verdict = entry->verdict();
    return std::tuple(verdict.key().environment().kind(), verdict.has_pin(),
                      CheckLoadable(*entry, gpu).ok(), verdict.created_unix_seconds(),
                      verdict.key().id());
  };
  const v1::Entry* best = nullptr;
  const auto [first, last] = index_.equal_range(Spelling(query.problem()).value_or(""));
  for (const v1::Entry* entry : std::views::values(std::ranges::subrange(first, last))) {
    const v1::Key& key = entry->verdict().key();
    if (CodeOf(*entry) == code && fits(key.environment()) &&
        key.timing_mode() == std::max(query.timing_mode(), v1::TIMING_MODE_COLD) &&
        key.objective() == std::max(query.objective(), v1::OBJECTIVE_TIME) &&
        (best == nullptr || rank(entry) > rank(best)))
      best = entry;
  }
  if (best != nullptr) return best;
  return Error(Code::kNotFound, "the bundle {} has no answer for {}{} on {}", name_,
               query.problem().operation(), PairsText(query.problem().attributes()),
               gpu ? gpu->model() : cpu_);
}

StatusOr<v1::Answer> OfflineBundle::Resolve(const v1::Query& query) const {
  HONE_ASSIGN_OR_RETURN(const v1::Entry* entry, Find(query, query.definition()));
  HONE_ASSIGN_OR_RETURN(const std::optional<v1::Environment> gpu, GpuMeantBy(query.device()));
  const auto& plans = entry->finished().plans();
  Status refusal;
  for (const v1::Ranked& ranked : entry->verdict().ranking()) {
    const auto found = plans.find(StrategyText(ranked.strategy()));
    v1::Plan plan = found == plans.end() ? v1::Plan() : found->second;
    Status usable = found == plans.end() ? absl::NotFoundError("the bundle lacks its plan")
                                         : CheckConstraints(plan, query.constraints());
    if (!ModulesOf(plan).empty()) usable.Update(CheckLoadable(*entry, gpu));
    if (!usable.ok() && entry->verdict().has_pin()) return PinRefused(entry->verdict(), usable);
    refusal.Update(usable);
    if (!usable.ok()) continue;
    v1::Answer answer = AnswerOf(entry->verdict(), ranked);
    HONE_RETURN_IF_ERROR(SetScalars(query.problem(), *answer.mutable_plan() = std::move(plan)));
    return answer;
  }
  return Error(Code::kFailedPrecondition, "{}: no plan in {} meets the caller's constraints ({})",
               entry->verdict().label(), name_, MessageOf(refusal));
}

StatusOr<v1::Answer> OfflineBundle::Choose(const v1::Offer& offer) const {
  HONE_ASSIGN_OR_RETURN(const v1::Entry* entry, Find(offer.query(), offer.checksum()));
  return AnswerOf(entry->verdict(), entry->verdict().ranking(0));
}

StatusOr<v1::ExplainResponse> OfflineBundle::Explain(const v1::Query& query) const {
  HONE_ASSIGN_OR_RETURN(const v1::Entry* entry, Find(query, query.definition()));
  v1::ExplainResponse response;
  *response.mutable_verdict() = entry->verdict();
  *response.mutable_trials() = entry->trials();
  *response.mutable_default_strategy() = entry->verdict().default_strategy();
  response.set_label(entry->verdict().label());
  return response;
}

StatusOr<std::string> OfflineBundle::GetModule(const std::string& hash) const {
  const auto image = images_.find(hash);
  if (image != images_.end()) return image->second;
  return Error(
      Code::kNotFound,
      "the bundle {} lacks the module {}; look its problem up in the daemon, and export again",
      name_, hash);
}

std::vector<v1::ListVerdictsResponse> OfflineBundle::ListVerdicts(
    const std::string& operation) const {
  std::vector<v1::ListVerdictsResponse> listed;
  for (const v1::Entry& entry : entries_) {
    if (!operation.empty() && operation != entry.verdict().key().problem().operation()) continue;
    *listed.emplace_back().mutable_verdict() = entry.verdict();
    listed.back().set_saved(true);
  }
  return listed;
}

}  // namespace hone::internal
