#include "server/resolve/answer_builder.h"

#include "server/resolve/answer.h"

namespace hone::server {
namespace {

// A job's prediction may not suit each of its ranks.
StatusOr<v1::Answer> GuessedAnswer(const CheckedQuery& query, const Prediction* prediction) {
  if (prediction != nullptr) {
    StatusOr<v1::Answer> answer = PredictedAnswer(query.instance, *prediction, query.constraints);
    if (answer.ok()) return answer;
  }
  return DefaultAnswer(query.instance, query.constraints);
}

}  // namespace

StatusOr<v1::Answer> AnswerBuilder::Build(const CheckedQuery& query,
                                          const Resolution& resolution) const {
  const ProblemInstance& instance = query.instance;
  const v1::Verdict head = resolution.verdict ? resolution.verdict->Head() : v1::Verdict();
  HONE_ASSIGN_OR_RETURN(v1::Answer answer,
                        resolution.verdict
                            ? AnswerFromResolution(instance, resolution, head, query.constraints)
                            : GuessedAnswer(query, resolution.prediction.get()));
  if (resolution.source == v1::SOURCE_BUCKET)
    answer = Refitted(std::move(answer), instance, *resolution.verdict, query.constraints);
  HONE_RETURN_IF_ERROR(modules_.Complete(*answer.mutable_plan(), ModuleCache::TargetOf(instance)));
  answer.mutable_plan()->set_checked(config_.optimization_level == Optimization::kDebug);
  answer.set_max_error(query.max_error);
  if (!resolution.verdict) return answer;

  answer.set_source(resolution.source);
  resolution.verdict->Touch();
  if (head.has_pin() && resolution.exact()) answer.set_source(v1::SOURCE_PINNED);
  const storage::StoredVerdict latest =
      store_.FindVerdict(resolution.verdict->id())
          .value_or(storage::StoredVerdict{nullptr, "it has been forgotten, or is another node's"});
  answer.set_saved(latest.unsaved_reason.empty());
  answer.set_unsaved_reason(latest.unsaved_reason);

  if (query.trial) return answer;
  const bool spared = resolution.source != v1::SOURCE_TUNED && !query.executes;
  const Statistics::Sums sums = Statistics::Of(answer, head, spared);
  counters_.by_operation.Add(instance, sums);
  if (query.counted != nullptr) *query.counted = sums;
  return answer;
}

void AnswerBuilder::Count(const CheckedQuery& query, bool hit) const {
  if (query.trial) return;
  counters_.by_operation.Add(query.instance, {.hits = hit ? 1 : 0, .misses = hit ? 0 : 1});
}

}  // namespace hone::server
