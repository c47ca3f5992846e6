#include "client/formats/hints.h"

#include <algorithm>
#include <ranges>
#include <set>

#include "client/formats/definition.h"
#include "client/formats/results.h"

namespace hone {
namespace {

constexpr size_t kMostFitted = 4096;  // Of one kernel: the rest are too slow to be of interest.
constexpr int64_t kFittingSteps = 100'000;  // For one row's missing values.

// 32.0 is 32, and true is 1.
std::string Likeness(const Expression::Value& value) {
  const StatusOr<int64_t> whole = value.ToWhole();
  return whole.ok() ? std::to_string(*whole) : value.Spelling();
}

std::optional<size_t> ColumnOf(const Ranking& ranking, const std::string& name) {
  const auto found = std::ranges::find(ranking.parameters, name);
  if (found == ranking.parameters.end()) return std::nullopt;
  return found - ranking.parameters.begin();
}

// Finds one kernel's configurations in the rows of a ranking.
class RowFitter {
 public:
  RowFitter(const KernelBlueprint& kernel, Configurations all, const Ranking& ranking)
      : kernel_(kernel), all_(std::move(all)) {
    for (int i = 0; i < kernel.kernel->parameters_size(); ++i) {
      const Expression::Value::List& values = all_.axes()[i].values;
      whole_.push_back(
          std::ranges::all_of(values, [](const auto& value) { return value.whole() != nullptr; }));
      const std::optional<size_t> column = ColumnOf(ranking, kernel.kernel->parameters(i).name());
      if (!column) continue;
      Shared& shared = shared_[i] = {*column, {}};
      for (const Expression::Value& value : values) shared.values.emplace(Likeness(value), value);
    }
  }

  const std::string& name() const { return kernel_.kernel->name(); }

  // None if the kernel has no such configuration, or an earlier row has given it.
  std::optional<v1::Strategy> Fit(const Expression::Value::List& row) {
    std::vector<std::string> wanted;
    for (const Shared& shared : std::views::values(shared_)) {
      if (!shared.values.contains(wanted.emplace_back(Likeness(row[shared.column]))))
        return std::nullopt;
    }
    if (wanted.empty() || seen_.size() == kMostFitted || !seen_.insert(wanted).second)
      return std::nullopt;

    std::vector<Configurations::Axis> axes;
    for (auto next = wanted.begin(); const Configurations::Axis& axis : all_.axes()) {
      const auto shared = shared_.find(axes.size());
      axes.push_back(shared == shared_.end()
                         ? axis
                         : Configurations::Axis{{shared->second.values.at(*next++)}});
    }
    const std::optional<Configurations::Point> point =
        Configurations(all_.constants(), std::move(axes), kernel_.conditions)
            .First(kFittingSteps)
            .value_or(std::nullopt);
    return point ? std::optional(StrategyAt(*point)) : std::nullopt;
  }

 private:
  struct Shared {
    size_t column = 0;
    std::map<std::string, Expression::Value> values;  // By their likeness.
  };

  v1::Strategy StrategyAt(const Configurations::Point& point) const {
    v1::Strategy strategy;
    strategy.set_name(name());
    for (int i = 0; i < kernel_.kernel->parameters_size(); ++i) {
      const std::string& parameter = kernel_.kernel->parameters(i).name();
      const Expression::Value& value = point[all_.constants().size() + i];
      if (whole_[i]) {
        (*strategy.mutable_parameters())[parameter] = *value.whole();
      } else {
        (*strategy.mutable_words())[parameter] = value.Spelling();
      }
    }
    return strategy;
  }

  const KernelBlueprint& kernel_;
  Configurations all_;
  std::vector<bool> whole_;          // By axis: if not, its values are a strategy's words.
  std::map<size_t, Shared> shared_;  // By axis, for the parameters that the ranking has.
  std::set<std::vector<std::string>> seen_;
};

}  // namespace

StatusOr<std::vector<v1::Strategy>> HintsFor(const Blueprint& blueprint, const v1::Problem& problem,
                                             const Ranking& ranking, size_t count) {
  std::vector<RowFitter> fitters;
  for (const KernelBlueprint& kernel : blueprint.kernels) {
    HONE_ASSIGN_OR_RETURN(Configurations all, ConfigurationsOf(blueprint, kernel, problem));
    fitters.emplace_back(kernel, std::move(all), ranking);
  }
  const std::optional<size_t> names = ColumnOf(ranking, kNameParameter);
  std::vector<v1::Strategy> hints;
  for (const Expression::Value::List& row : ranking.rows) {
    const auto is_named = [&](const RowFitter& fitter) {
      return names && row[*names].Spelling() == fitter.name();
    };
    for (RowFitter& fitter : fitters) {
      if (hints.size() == count) return hints;
      if (!is_named(fitter) && std::ranges::any_of(fitters, is_named)) continue;
      if (std::optional<v1::Strategy> hint = fitter.Fit(row)) hints.push_back(*std::move(hint));
    }
  }
  return hints;
}

std::vector<v1::Strategy> HintsNamed(const std::string& name, const Ranking& ranking,
                                     size_t count) {
  std::vector<v1::Strategy> hints;
  for (const Expression::Value::List& row : ranking.rows | std::views::take(count)) {
    v1::Strategy& hint = hints.emplace_back();
    hint.set_name(name);
    for (size_t i = 0; i < row.size(); ++i) {
      const std::string& parameter = ranking.parameters[i];
      if (const StatusOr<int64_t> whole = row[i].ToWhole(); whole.ok()) {
        (*hint.mutable_parameters())[parameter] = *whole;
      } else if (parameter == kNameParameter) {
        hint.set_name(row[i].Spelling());
      } else if (row[i].Spelling() != kAbsentValue) {
        (*hint.mutable_words())[parameter] = row[i].Spelling();
      }
    }
  }
  return hints;
}

}  // namespace hone
