#include "client/cli/explanation.h"

#include <algorithm>
#include <cmath>

#include "tuning/measure/trial.h"
#include "tuning/problem/names.h"
#include "tuning/problem/text.h"

namespace hone::cli {
namespace {

// A race can end before it has settled, with runners that are further apart than this.
constexpr double kWidestTie = 0.02;

// Its place in the ranking; one past the end if it has none.
int PlaceOf(const v1::Trial& trial, const v1::Verdict& verdict) {
  const auto found =
      std::ranges::find(verdict.ranking(), StrategyText(trial.strategy()),
                        [](const v1::Ranked& ranked) { return StrategyText(ranked.strategy()); });
  return static_cast<int>(found - verdict.ranking().begin());
}

// From a trial's own samples to what the verdict says of its strategy.
Pace PaceFor(const v1::Ranked& ranked, const v1::Trial& trial) {
  v1::Trial cited;
  cited.add_samples_us(ranked.time_us());
  cited.add_samples_joules(ranked.joules());
  return PaceOf(cited, trial);
}

// At the verdict's pace: the winner, then the rest by their scores, with failures last. Those that
// it does not rank were only screened, and are scaled like one that it does.
std::vector<v1::Trial> InOrder(const v1::ExplainResponse& explained) {
  const v1::Verdict& verdict = explained.verdict();
  Pace of_screening;
  std::vector<v1::Trial> trials;
  std::vector<v1::Trial> unranked;
  for (const v1::Trial& trial : explained.trials()) {
    const int place = PlaceOf(trial, verdict);
    if (trial.has_failure() || place == verdict.ranking_size()) {
      unranked.push_back(trial);
      continue;
    }
    const Pace pace = PaceFor(verdict.ranking(place), trial);
    if (trial.stage() == v1::STAGE_SCREEN) of_screening = pace;
    trials.push_back(AtPace(trial, pace));
  }
  for (const v1::Trial& trial : unranked) trials.push_back(AtPace(trial, of_screening));
  std::ranges::stable_sort(trials, {}, [&](const v1::Trial& trial) {
    return std::tuple(PlaceOf(trial, verdict) != 0, trial.has_failure(),
                      trial.has_failure() ? 0 : MedianScore(trial));
  });
  return trials;
}

// Takes a trial from InOrder.
std::string FateOf(const v1::Trial& trial, const v1::Verdict& verdict) {
  if (trial.has_failure()) return NameOf(trial.failure().kind());
  if (verdict.ranking().empty()) return "passed";
  const int place = PlaceOf(trial, verdict);
  if (place == 0) return "won";
  const double ratio =
      MedianScore(trial) / MedianScore(AtPace(trial, PaceFor(verdict.ranking(0), trial)));
  if (place < verdict.ranking_size() && verdict.ranking(place).tied())
    return std::abs(ratio - 1) <= kWidestTie ? "tied" : "too noisy to tell";
  // A pin, a budget or a later search has kept it from meeting the winner.
  if (ratio < 1) return "passed";
  if (trial.stage() == v1::STAGE_CONFIRM) return "lost head to head";
  return trial.stage() == v1::STAGE_RACE ? "lost the race" : "lost in screening";
}

// How much longer the runner-up takes, in percent.
std::optional<double> MarginOf(const v1::Verdict& verdict) {
  if (verdict.ranking_size() < 2 || verdict.key().objective() != v1::OBJECTIVE_TIME)
    return std::nullopt;
  return 100 * (verdict.ranking(1).time_us() / verdict.ranking(0).time_us() - 1);
}

double PercentOfLimit(const v1::Verdict& verdict) {
  return 100 * verdict.limit_us() / verdict.ranking(0).time_us();
}

std::string TimeLine(const v1::Verdict& verdict) {
  const v1::Ranked& winner = verdict.ranking(0);
  std::string line = fmt::format("{} +- {}, {} L2", TimeText(winner.time_us()),
                                 TimeText(winner.spread_us()), NameOf(verdict.key().timing_mode()));
  if (const auto margin = MarginOf(verdict))
    line += fmt::format("; the runner-up takes {:+.1f}%", *margin);
  if (!verdict.proxy().empty()) line += "; scaled up from " + verdict.proxy();
  return line;
}

// Many strategies share a module, and so a log.
void PrintCompilerLogs(const v1::ExplainResponse& explained) {
  std::vector<v1::Trial> trials = InOrder(explained);
  for (auto trial = trials.begin(); trial != trials.end(); ++trial) {
    const std::string& log = trial->compiler_log();
    if (log.empty() || std::ranges::find(trials, log, &v1::Trial::compiler_log) != trial) continue;
    const auto others = std::ranges::count(trials, log, &v1::Trial::compiler_log) - 1;
    fmt::print("  the compiler warned of {}{}:\n    {}\n",
               Harmless(StrategyText(trial->strategy())),
               others > 0 ? fmt::format(" and {} more", others) : "", HarmlessLines(log, "    "));
  }
}

}  // namespace

void PrintTrials(const v1::ExplainResponse& explained, size_t count) {
  if (explained.trials().empty()) return;
  Table table = {{"time", "spread", "speed", "samples", "outcome", "strategy"}};
  for (const v1::Trial& trial : InOrder(explained)) {
    std::string strategy = StrategyText(trial.strategy());
    const bool is_default = strategy == StrategyText(explained.default_strategy());
    if (table.size() > count && !is_default) continue;
    if (is_default) strategy += " (default)";
    const std::string fate = FateOf(trial, explained.verdict());
    if (trial.has_failure()) {
      const std::string& cause = trial.failure().cause();
      table.push_back({"", "", "", "", fate,
                       fmt::format("{}: {}", strategy, cause.substr(0, cause.find('\n')))});
    } else {
      table.push_back({TimeText(MedianUs(trial)) +
                           (MedianJoules(trial) > 0 ? ", " + EnergyText(MedianJoules(trial)) : ""),
                       fmt::format("{:.1f}%", 100 * SpreadUs(trial) / MedianUs(trial)),
                       GainText(explained.verdict().default_time_us(), MedianUs(trial)),
                       std::to_string(trial.samples_us_size()), fate, strategy});
    }
  }
  PrintTable(table, "  ");
  std::map<std::string, int> failures;
  for (const v1::Trial& trial : explained.trials()) {
    if (trial.has_failure()) ++failures[NameOf(trial.failure().kind())];
  }
  std::string counts;
  for (const auto& [kind, times] : failures)
    counts += fmt::format("{}{} {}", counts.empty() ? "" : ", ", times, kind);
  if (count != SIZE_MAX && !counts.empty())
    fmt::print("  failed: {}; `hone explain` says why\n", counts);
}

void PrintExplanation(const v1::ExplainResponse& explained) {
  fmt::print("{}\n", Harmless(explained.label()));
  if (explained.has_verdict()) {
    const v1::Verdict& verdict = explained.verdict();
    const v1::Environment& environment = verdict.key().environment();
    PrintTable(
        {{"winner", StrategyText(verdict.ranking(0).strategy())},
         {"because",
          verdict.has_pin() ? "it is pinned by " + verdict.pin().by() : verdict.why_won()},
         {"time", TimeLine(verdict)},
         {"limit", verdict.limit_us() > 0
                       ? fmt::format("{}; the winner runs at {:.0f}% of the limit",
                                     TimeText(verdict.limit_us()), PercentOfLimit(verdict))
                       : "unknown"},
         {"search", fmt::format("{}{}, {} candidates in {:.2f} s; {}", NameOf(verdict.level()),
                                MarksText(verdict), verdict.trials(), verdict.tune_seconds(),
                                verdict.why_stopped())},
         {"device", environment.model() + "," + PairsText(environment.versions())},
         {"asked by", verdict.requested_by() + " on " + verdict.origin().node()},
         {"key", fmt::format("{}, revision {}", verdict.key().id(), verdict.revision())}},
        "  ");
  }
  PrintTrials(explained, SIZE_MAX);
  PrintCompilerLogs(explained);
}

Json ExplanationJson(const v1::ExplainResponse& explained) {
  Json object = {{"problem", explained.label()},
                 {"strategy", nullptr},
                 {"default", StrategyText(explained.default_strategy())}};
  const v1::Verdict& verdict = explained.verdict();
  if (explained.has_verdict()) {
    const v1::Environment& environment = verdict.key().environment();
    const std::optional<double> margin = MarginOf(verdict);
    object.update(
        {{"strategy", StrategyText(verdict.ranking(0).strategy())},
         {"time_us", TimeJson(verdict.ranking(0).time_us())},
         {"spread_us", verdict.ranking(0).spread_us()},
         {"margin_percent", margin ? Json(*margin) : Json()},
         {"default_time_us", TimeJson(verdict.default_time_us())},
         {"limit_us", TimeJson(verdict.limit_us())},
         {"percent_of_limit", verdict.limit_us() > 0 ? Json(PercentOfLimit(verdict)) : Json()},
         {"objective", NameOf(verdict.key().objective())},
         {"why_won", verdict.why_won()},
         {"why_stopped", verdict.why_stopped()},
         {"key", verdict.key().id()},
         {"device", environment.model()},
         {"versions", std::map(environment.versions().begin(), environment.versions().end())},
         {"level", NameOf(verdict.level())},
         {"revision", verdict.revision()},
         {"pinned", verdict.has_pin()},
         {"node", verdict.origin().node()},
         {"tune_s", verdict.tune_seconds()},
         {"requested_by", verdict.requested_by()}});
    object.update(MarksJson(verdict));
    if (!verdict.proxy().empty()) object["proxy"] = verdict.proxy();
  } else {
    object["why_missed"] = explained.why_missed();
  }
  Json& trials = object["trials"] = Json::array();
  for (const v1::Trial& trial : InOrder(explained)) {
    Json& entry = trials.emplace_back(
        Json{{"strategy", StrategyText(trial.strategy())}, {"outcome", FateOf(trial, verdict)}});
    entry.update(trial.has_failure() ? Json{{"failure", NameOf(trial.failure().kind())},
                                            {"cause", trial.failure().cause()}}
                                     : Json{{"time_us", TimeJson(MedianUs(trial))},
                                            {"spread_us", SpreadUs(trial)},
                                            {"samples", trial.samples_us_size()}});
    if (MedianJoules(trial) > 0) entry["joules"] = MedianJoules(trial);
    if (!trial.compiler_log().empty()) entry["compiler_log"] = trial.compiler_log();
  }
  return object;
}

}  // namespace hone::cli
