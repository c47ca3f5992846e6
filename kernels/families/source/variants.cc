#include "kernels/families/source/variants.h"

#include "kernels/families/source/submission.h"
#include "tuning/measure/trial.h"

namespace hone::kernels::source {
namespace {

constexpr int64_t kStepsToFirst = 300'000'000;

std::optional<std::string> SpellingIn(const v1::Strategy& strategy, const std::string& name,
                                      bool whole) {
  if (whole && strategy.parameters().contains(name))
    return std::to_string(strategy.parameters().at(name));
  if (!whole && strategy.words().contains(name)) return strategy.words().at(name);
  return std::nullopt;
}

}  // namespace

Variants::Variants(const v1::Kernel& kernel, Configurations configurations)
    : kernel_(kernel), configurations_(std::move(configurations)) {
  for (int i = 0; i < kernel.parameters_size(); ++i) {
    Parameter& parameter = parameters_.emplace_back(Parameter{kernel.parameters(i).name()});
    const Expression::Value::List& values = configurations_.axes()[i].values;
    for (size_t place = 0; place < values.size(); ++place) {
      parameter.whole = parameter.whole && values[place].whole() != nullptr;
      parameter.places.emplace(values[place].Spelling(), place);
    }
  }
}

std::optional<Variants::Point> Variants::Default() const {
  return configurations_.First(kStepsToFirst).value_or(std::nullopt);
}

v1::Strategy Variants::StrategyOf(const Point& point) const {
  v1::Strategy strategy = Base();
  for (size_t i = 0; i < parameters_.size(); ++i) {
    const Expression::Value& value = point[configurations_.constants().size() + i];
    if (parameters_[i].whole) {
      (*strategy.mutable_parameters())[parameters_[i].name] = *value.whole();
    } else {
      (*strategy.mutable_words())[parameters_[i].name] = value.Spelling();
    }
  }
  return strategy;
}

StatusOr<Variants::Point> Variants::PointOf(const v1::Strategy& strategy) const {
  Point point = configurations_.constants();
  for (size_t i = 0; i < parameters_.size(); ++i) {
    const auto& [name, whole, places] = parameters_[i];
    const std::optional<std::string> spelling = SpellingIn(strategy, name, whole);
    const auto place = spelling ? places.find(*spelling) : places.end();
    if (place == places.end()) return Ineligible("{} cannot have that value", name);
    point.push_back(configurations_.axes()[i].values[place->second]);
  }
  HONE_ASSIGN_OR_RETURN(const bool valid, configurations_.Meets(point));
  if (!valid) return Ineligible("it does not meet the conditions");
  return point;
}

void Variants::AddAllTo(Space& space) const {
  const StatusOr<Configurations::Sample> sample =
      configurations_.List(Space::kMaxListed, Space::kSampled);
  if (!sample.ok()) return;
  for (auto point = sample->points.begin(); point != sample->points.end() && !space.full(); ++point)
    space.Add(Guess{StrategyOf(*point)});
  if (sample->complete) return;
  Grid grid{Base(), {}};
  for (size_t i = 0; i < parameters_.size(); ++i) {
    const Parameter& parameter = parameters_[i];
    for (const Expression::Value& value : configurations_.axes()[i].values) {
      if (parameter.whole) grid.values[parameter.name].push_back(*value.whole());
      if (!parameter.whole) grid.words[parameter.name].push_back(value.Spelling());
    }
  }
  space.MarkSampled(std::move(grid));
}

v1::Strategy Variants::Base() const {
  return MakeStrategy(
      DeviceOf(kernel_) == v1::DEVICE_KIND_GPU ? v1::STRATEGY_KIND_GPU : v1::STRATEGY_KIND_CUSTOM,
      kernel_.name());
}

}  // namespace hone::kernels::source
