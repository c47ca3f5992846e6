#include "client/formats/results.h"

#include <absl/time/time.h>
#include <fmt/format.h>

#include <algorithm>
#include <nlohmann/json.hpp>
#include <set>

#include "tuning/measure/trial.h"

namespace hone {
namespace {

using OrderedJson = nlohmann::ordered_json;

expression::Value ValueIn(const v1::Strategy& strategy, const std::string& name,
                          const ResultsHeading& heading) {
  expression::Value value(name == kNameParameter ? strategy.name() : kAbsentValue);
  if (strategy.parameters().contains(name))
    value = expression::Value(strategy.parameters().at(name));
  if (strategy.words().contains(name)) value = expression::Value(strategy.words().at(name));
  const auto known = heading.values.find(name);
  return known != heading.values.end() && known->second.contains(value.Spelling())
             ? known->second.at(value.Spelling())
             : value;
}

OrderedJson JsonOf(const expression::Value& value) {
  if (value.is_boolean()) return value.truth();
  if (value.whole() != nullptr) return *value.whole();
  return value.is_number() ? OrderedJson(value.number()) : OrderedJson(value.Spelling());
}

// Kernel Tuner finds a configuration by what Python's str() gives for its values.
std::string PythonText(const expression::Value& value) {
  if (!value.is_boolean()) return value.Spelling();
  return value.truth() ? "True" : "False";
}

std::vector<std::string> ColumnsOf(const v1::ExplainResponse& explained,
                                   std::vector<std::string> columns) {
  std::set<std::string> others;
  for (const v1::Trial& trial : explained.trials()) {
    for (const auto& [name, value] : trial.strategy().parameters()) others.insert(name);
    for (const auto& [name, word] : trial.strategy().words()) others.insert(name);
    if (trial.strategy().name() != explained.trials(0).strategy().name())
      others.insert(kNameParameter);
  }
  for (const std::string& name : columns) others.erase(name);
  columns.insert(columns.end(), others.begin(), others.end());
  return columns;
}

std::vector<double> MillisecondsOf(const v1::Trial& trial) {
  std::vector<double> times(trial.samples_us().begin(), trial.samples_us().end());
  for (double& time : times) time /= 1e3;
  return times;
}

// T4's word for the outcome, and Kernel Tuner's for a failure.
std::pair<const char*, const char*> WordsFor(const v1::Trial& trial) {
  switch (trial.failure().kind()) {
    case v1::FAILURE_KIND_UNSPECIFIED: return {"correct", ""};
    case v1::FAILURE_KIND_COMPILE: return {"compile", "CompilationFailedConfig"};
    case v1::FAILURE_KIND_TIMEOUT: return {"timeout", "RuntimeFailedConfig"};
    case v1::FAILURE_KIND_WRONG: return {"correctness", "RuntimeFailedConfig"};
    default: return {"runtime", "RuntimeFailedConfig"};
  }
}

OrderedJson TimeValue(const v1::Trial& trial) {
  return trial.has_failure() ? OrderedJson(WordsFor(trial).second)
                             : OrderedJson(MedianUs(trial) / 1e3);
}

OrderedJson T4Result(const v1::Trial& trial, const OrderedJson& configuration) {
  const double compiling = trial.compile_seconds() * 1e3;
  OrderedJson result = {
      {"configuration", configuration},
      {"times",
       {{"compilation_time", compiling},
        {"compilation", compiling},
        {"runtimes", MillisecondsOf(trial)}}},
      {"invalidity", WordsFor(trial).first},
      {"correctness", trial.has_failure() ? 0 : 1},
      {"measurements", {{{"name", "time"}, {"value", TimeValue(trial)}, {"unit", "milliseconds"}}}},
      {"objectives", {"time"}}};
  if (trial.has_failure()) result["cause"] = trial.failure().cause();
  if (MedianJoules(trial) == 0) return result;
  result["measurements"].push_back(
      {{"name", "energy"}, {"value", MedianJoules(trial)}, {"unit", "joules"}});
  if (trial.objective() == v1::OBJECTIVE_ENERGY) result["objectives"].clear();
  result["objectives"].push_back("energy");
  return result;
}

// Kernel Tuner adds up the time of each part of a tune, so those that Hone does not keep are zero.
OrderedJson CacheEntry(const v1::Trial& trial, OrderedJson entry, const std::string& timestamp) {
  entry.update({{"time", TimeValue(trial)},
                {"times", MillisecondsOf(trial)},
                {"compile_time", trial.compile_seconds() * 1e3},
                {"verification_time", 0},
                {"benchmark_time", 0},
                {"strategy_time", 0},
                {"framework_time", 0},
                {"timestamp", timestamp}});
  if (trial.has_failure()) entry["__error__"] = WordsFor(trial).second;
  if (MedianJoules(trial) > 0) entry["nvml_energy"] = MedianJoules(trial);
  return entry;
}

std::string Dump(const OrderedJson& value) {
  return value.dump(-1, ' ', false, OrderedJson::error_handler_t::replace);
}

}  // namespace

std::string ResultsText(const v1::ExplainResponse& explained, const ResultsHeading& heading,
                        bool as_t4) {
  const std::vector<std::string> columns = ColumnsOf(explained, heading.parameters);
  const v1::Verdict& verdict = explained.verdict();
  const std::string timestamp =
      absl::FormatTime("%Y-%m-%d %H:%M:%S%Ez",
                       absl::FromUnixSeconds(verdict.created_unix_seconds()), absl::UTCTimeZone());
  std::map<std::string, std::set<OrderedJson>> values;
  std::vector<std::string> results;
  std::vector<std::string> entries;
  for (const v1::Trial& trial : explained.trials()) {
    OrderedJson configuration = OrderedJson::object();
    std::vector<std::string> key;
    for (const std::string& name : columns) {
      const expression::Value value = ValueIn(trial.strategy(), name, heading);
      values[name].insert(configuration[name] = JsonOf(value));
      key.push_back(PythonText(value));
    }
    results.push_back(Dump(T4Result(trial, configuration)));
    entries.push_back(Dump(fmt::format("{}", fmt::join(key, ","))) + ": " +
                      Dump(CacheEntry(trial, configuration, timestamp)));
  }
  OrderedJson head = {{"device_name", verdict.key().environment().model()},
                      {"kernel_name", heading.kernel_name},
                      {"problem_size", heading.problem_size},
                      {"tune_params_keys", columns},
                      {"tune_params", OrderedJson::object()},
                      {"objective", "time"}};
  for (const std::string& name : columns) head["tune_params"][name] = values[name];
  if (as_t4)
    head.update({{"schema_version", "1.0.0"},
                 {"metadata", {{"timeunit", "milliseconds"}, {"problem", explained.label()}}}});
  std::string text = Dump(head);
  text.back() = ',';
  if (as_t4) text += fmt::format("\n\"results\": [\n{}],", fmt::join(results, ",\n"));
  // Kernel Tuner appends to the file, and so needs this very ending.
  return text + fmt::format("\n\"cache\": {{\n{}}}\n}}", fmt::join(entries, ",\n"));
}

}  // namespace hone
