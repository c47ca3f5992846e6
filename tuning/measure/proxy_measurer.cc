#include "tuning/measure/proxy_measurer.h"

#include <algorithm>

#include "tuning/measure/trial.h"

namespace hone {

StatusOr<std::vector<v1::Trial>> ProxyMeasurer::Measure(const Round& round) {
  std::vector<double> growths;
  growths.reserve(round.strategies.size());
  for (const v1::Strategy& strategy : round.strategies)
    growths.push_back(proxy_.GrowthOf(strategy));
  Round scaled = round;
  scaled.cutoff /= std::ranges::min(growths);
  HONE_ASSIGN_OR_RETURN(std::vector<v1::Trial> trials, measurer_.Measure(scaled));
  for (size_t i = 0; i < trials.size(); ++i) {
    trials[i] = AtPace(std::move(trials[i]), {.time = growths[i]});
    trials[i].set_proxy(proxy_.instance().label());
    trials[i].set_growth(growths[i]);
  }
  return trials;
}

}  // namespace hone
