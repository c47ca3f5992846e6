#include "client/cpp/autotune/offering.h"

#include <algorithm>
#include <ranges>

#include "base/hash.h"
#include "kernels/launch/gpus.h"
#include "tuning/family/offer.h"
#include "tuning/problem/text.h"

namespace hone::internal {
namespace {

void AddRow(v1::Offer& offer, const v1::Strategy& strategy, int tier) {
  const std::map parameters(strategy.parameters().begin(), strategy.parameters().end());
  v1::Candidates* table =
      offer.candidates().empty() ? nullptr : &*offer.mutable_candidates()->rbegin();
  if (table == nullptr || table->name() != strategy.name() || table->tier() != tier ||
      !std::ranges::equal(table->parameters(), std::views::keys(parameters))) {
    table = offer.add_candidates();
    table->set_name(strategy.name());
    table->set_tier(tier);
    for (const std::string& name : std::views::keys(parameters)) table->add_parameters(name);
  }
  for (const int64_t value : std::views::values(parameters)) table->add_values(value);
}

}  // namespace

StatusOr<v1::Offer> OfferOf(const Contest& contest, const Config& config) {
  v1::Problem problem;
  problem.set_operation(Printable(contest.name));
  for (const auto& [name, value] : contest.key)
    (*problem.mutable_attributes())[Printable(name)] = Printable(value);

  v1::Offer offer;
  v1::Query& query = *offer.mutable_query();
  *query.mutable_problem() = std::move(problem);
  query.set_job(config.job);
  query.set_job_is_local(config.job_is_local);
  query.set_frozen(config.frozen);
  query.set_level(contest.rules.level == v1::LEVEL_UNSPECIFIED ? config.level
                                                               : contest.rules.level);
  query.set_timing_mode(contest.rules.timing_mode);
  query.mutable_device()->set_kind(contest.stream ? v1::DEVICE_KIND_GPU : v1::DEVICE_KIND_CPU);
  if (contest.stream) {
    HONE_ASSIGN_OR_RETURN(*query.mutable_device()->mutable_uuid(), kernels::CurrentGpu());
  }
  offer.set_default_meanwhile(!contest.rules.wait);

  // What passed under a loose tolerance is no answer under a tight one.
  const std::optional<Tolerance>& tolerance = contest.rules.tolerance;
  const auto sound = [](std::optional<double> bound) { return bound.value_or(0) >= 0; };
  if (tolerance && (!sound(tolerance->relative) || !sound(tolerance->absolute)))
    return BadInput("{}: a tolerance must be zero or more", contest.name);
  offer.set_checksum(
      Hash(tolerance ? fmt::format("{}\n{} {}", contest.code, tolerance->relative.value_or(-1),
                                   tolerance->absolute.value_or(-1))
                     : contest.code));
  return offer;
}

Status AddCandidates(v1::Offer& offer, BoundCandidates& candidates) {
  HONE_ASSIGN_OR_RETURN(std::vector<Entry> entries, candidates.List());
  const auto rank = [](const Entry& entry) {
    return std::pair(entry.group_priority, entry.priority);
  };
  std::erase_if(entries,
                [](const Entry& entry) { return entry.group_priority < 0 || entry.priority < 0; });
  std::ranges::stable_sort(entries, std::greater(), rank);

  Status asked;
  for (int i = 0, tier = 0; i < std::ssize(entries); ++i) {
    if (i > 0 && rank(entries[i]) != rank(entries[i - 1])) ++tier;
    const Grid grid{MakeStrategy(v1::STRATEGY_KIND_CUSTOM, entries[i].name), entries[i].values};
    Guess first{grid.base};
    for (const auto& [name, values] : grid.values) {
      if (values.empty()) return BadInput("the parameter {} has no values", name);
      (*first.strategy.mutable_parameters())[name] = values.front();
    }
    Space space([&](const v1::Strategy& strategy) {
      const StatusOr<bool> admitted = asked.ok() ? candidates.Admits(strategy) : false;
      asked.Update(admitted.status());
      return admitted.value_or(false) ? std::optional(Drawbacks()) : std::nullopt;
    });
    space.Add(first);
    space.Add(grid);
    HONE_RETURN_IF_ERROR(asked);
    for (size_t row = 0; row < space.size(); ++row) AddRow(offer, space[row], tier);
  }
  if (offer.candidates().empty())
    return BadInput("its conditions and priorities leave no candidate");
  return InstanceOf(offer, {}).status();
}

}  // namespace hone::internal
