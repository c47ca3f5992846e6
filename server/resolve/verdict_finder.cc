#include "server/resolve/verdict_finder.h"

#include "server/resolve/answer.h"
#include "tuning/family/offer.h"

namespace hone::server {
namespace {

constexpr int kMaxDisturbedTunes = 3;  // A card that is never quiet must not be tuned on for ever.

std::string DefinitionOf(const ProblemInstance& instance) {
  const auto& submission = instance.code().submission;
  return submission ? submission->definition_hash : "";
}

}  // namespace

bool Covers(const storage::VerdictPtr& verdict, v1::Level level) {
  if (!verdict) return false;
  const v1::Verdict head = verdict->Head();
  return head.has_pin() || (!head.incomplete() && head.level() >= level);
}

bool WorthRetuning(const v1::Verdict& verdict) {
  return verdict.provisional() && !verdict.has_pin() &&
         verdict.disturbed_tunes() < kMaxDisturbedTunes;
}

// An old pin comes before whatever has been measured since, here or elsewhere.
storage::VerdictPtr VerdictFinder::Exact(const ProblemInstance& instance) const {
  storage::VerdictPtr own = store_.Latest(instance.key().id());
  if (own && own->pinned()) return own;
  storage::VerdictPtr inherited = inherited_.Find(instance.key(), DefinitionOf(instance));
  return inherited && (!own || inherited->pinned()) ? inherited : own;
}

std::optional<Resolution> VerdictFinder::Find(const CheckedQuery& query) const {
  if (storage::VerdictPtr verdict = Exact(query.instance))
    return Resolution{std::move(verdict), v1::SOURCE_CACHE};
  const auto serves = [&](const storage::VerdictPtr& verdict) {
    return AnswerFromRecord(query.instance, *verdict, verdict->Head(), query.constraints).ok();
  };
  for (storage::VerdictPtr& verdict : catalog_.InBucket(query.instance, query.level)) {
    if (serves(verdict)) return Resolution{std::move(verdict), v1::SOURCE_BUCKET};
  }
  for (const uint64_t setting : inherited_.EarlierSettings(query.instance.key())) {
    for (storage::VerdictPtr& verdict : catalog_.InBucket(query.instance, query.level, setting)) {
      if (inherited_.IsOf(*verdict, DefinitionOf(query.instance)) && serves(verdict))
        return Resolution{std::move(verdict), v1::SOURCE_BUCKET};
    }
  }
  if (!query.accepts_stale) return std::nullopt;
  for (storage::VerdictPtr& verdict : catalog_.Stale(query.instance, query.level)) {
    if (serves(verdict)) return Resolution{std::move(verdict), v1::SOURCE_STALE};
  }
  return std::nullopt;
}

std::optional<Resolution> VerdictFinder::FindInFleet(const CheckedQuery& query) const {
  return fleet_.ReadThrough(query.key()) ? Find(query) : std::nullopt;
}

StatusOr<v1::Answer> VerdictFinder::Peek(const CheckedQuery& query) const {
  const std::optional<Resolution> found = Find(query);
  if (!found) return absl::NotFoundError("no answer is stored");
  return AnswerFromResolution(query.instance, *found, found->verdict->Head(), query.constraints);
}

bool VerdictFinder::Suffices(const CheckedQuery& query) const {
  return SufficesHere(query) || (fleet_.ReadThrough(query.key()) && SufficesHere(query));
}

bool VerdictFinder::SufficesHere(const CheckedQuery& query) const {
  const storage::VerdictPtr verdict = Exact(query.instance);
  if (verdict && (verdict->pinned() || !MayMeasure(query).ok())) return true;
  if (!Covers(verdict, query.level)) return false;
  // A client that is short of memory is as short at its next start, and would measure at each.
  const v1::Verdict head = verdict->Head();
  const bool constrained = head.constrained() && head.key().measured_by() != kMeasuredByClient;
  if (!constrained && !WorthRetuning(head)) return true;
  const Devices& devices = resources_.devices;
  if (!devices.CheckTunable(query.device.id()).ok()) return true;
  return !constrained && devices.monitor().Read(query.device.id()).busy == true;
}

// What is predicted needs no compiler. On a GPU, the rule for any size is the default. A submitted
// kernel is never predicted, since it has not passed at these sizes.
Resolution VerdictFinder::Guess(const CheckedQuery& query) const {
  const ProblemInstance& instance = query.instance;
  if (instance.code().submission) return Resolution::Default();
  const auto predicted = [](Prediction prediction) -> Resolution {
    return {nullptr, v1::SOURCE_PREDICTED, std::make_shared<Prediction>(std::move(prediction))};
  };
  for (Prediction& prediction : catalog_.Predictions(instance)) {
    const StatusOr<v1::Answer> answer = PredictedAnswer(instance, prediction, query.constraints);
    if (answer.ok() && resources_.modules.Has(answer->plan(), ModuleCache::TargetOf(instance)))
      return predicted(std::move(prediction));
  }
  if (instance.environment().kind() != v1::DEVICE_KIND_GPU) {
    const v1::StrategyKind kind =
        KindBySize(instance.cost(), instance.environment(), instance.Rows() > 0);
    const StatusOr<v1::Answer> answer =
        DefaultAnswer(instance, query.constraints,
                      [&](const v1::Strategy& guess) { return guess.kind() == kind; });
    if (answer.ok()) return predicted({std::make_shared<v1::Strategy>(answer->strategy()), "rule"});
  }
  return Resolution::Default();
}

}  // namespace hone::server
