#include "client/formats/recorded_space.h"

#include <absl/strings/ascii.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <nlohmann/json.hpp>
#include <numeric>
#include <ranges>
#include <set>

#include "client/formats/gzip.h"
#include "client/formats/text_file.h"
#include "tuning/measure/trial.h"

namespace hone {
namespace {

using Json = nlohmann::json;

constexpr auto kNotFinite = std::to_array<std::string_view>({"NaN", "Infinity", "-Infinity"});

struct Row {
  const Json* configuration;
  double time;  // In the file's unit, which only ratios are taken of.
};

struct Table {
  std::set<std::string> parameters;
  std::vector<Row> rows;
};

// Kernel Tuner has marked failures with a text, and with 1e20.
double TimeOf(const Json& value) {
  return value.is_number() && value > 0 && value < 1e19 ? value.get<double>() : INFINITY;
}

// Python writes NaN and Infinity, which are not JSON.
std::string WithNulls(std::string_view text) {
  std::string json;
  for (bool quoted = false; !text.empty();) {
    const auto* const word = std::ranges::find_if(
        kNotFinite, [&](std::string_view word) { return !quoted && text.starts_with(word); });
    if (word != kNotFinite.end()) {
      json += "null";
      text.remove_prefix(word->size());
      continue;
    }
    if (text.front() == '"') quoted = !quoted;
    const std::string_view next = text.substr(0, text.front() == '\\' ? 2 : 1);
    json += next;
    text.remove_prefix(next.size());
  }
  return json;
}

StatusOr<Json> ParseResults(std::string text) {
  HONE_ASSIGN_OR_RETURN(text, CleanText(text, "it"));
  text = WithNulls(text);
  absl::StripTrailingAsciiWhitespace(&text);
  if (text.ends_with(',')) text.replace(text.size() - 1, 1, "}}");
  try {
    return Json::parse(text);
  } catch (const Json::exception& error) {
    const std::string_view message = error.what();
    return BadInput("it is not JSON: {:.200}", message.substr(message.find(']') + 2));
  }
}

// A failure's mark is in "__error__", or before Kernel Tuner had that, in place of the objective.
double TimeOfEntry(const Json& entry, const std::string& objective) {
  const bool failed =
      entry.contains("__error__") || (entry.contains(objective) && entry.at(objective).is_string());
  return failed ? INFINITY : TimeOf(entry.value("time", Json()));
}

Table FromCache(const Json& file) {
  Table table;
  for (const auto& [name, values] : file.at("tune_params").items()) table.parameters.insert(name);
  const Json objective = file.value("objective", Json());
  for (const Json& entry : file.at("cache"))
    table.rows.push_back({&entry, TimeOfEntry(entry, objective.is_string() ? objective : "time")});
  return table;
}

double TimeOfResult(const Json& result) {
  if (result.at("invalidity") != "correct") return INFINITY;
  for (const Json& measurement : result.value("measurements", Json::array())) {
    if (absl::AsciiStrToLower(measurement.at("name").get<std::string>()) == "time")
      return TimeOf(measurement.at("value"));
  }
  std::vector<double> runs;
  for (const Json& run : result.at("times").at("runtimes")) {
    if (run.is_number()) runs.push_back(run);
  }
  return TimeOf(std::reduce(runs.begin(), runs.end()) / static_cast<double>(runs.size()));
}

Table FromT4(const Json& file) {
  Table table;
  for (const Json& result : file.at("results")) {
    if (result.at("invalidity") == "constraints") continue;  // It is no part of the space.
    table.rows.push_back({&result.at("configuration"), TimeOfResult(result)});
    for (const auto& [name, value] : result.at("configuration").items())
      table.parameters.insert(name);
  }
  return table;
}

Recording RecordingOf(const Table& table) {
  std::map<std::string, std::map<Json, int64_t>> codes;
  for (const std::string& name : table.parameters) {
    std::map<Json, int64_t>& values = codes[name];
    for (const Row& row : table.rows) values[row.configuration->at(name)];
    const bool whole = std::ranges::all_of(std::views::keys(values), [](const Json& value) {
      return value.is_number() && std::abs(value.get<double>()) < 0x1p53 &&
             std::fmod(value.get<double>(), 1) == 0;
    });
    int64_t rank = 0;
    for (auto& [value, code] : values) code = whole ? value.get<int64_t>() : rank++;
  }

  Recording recording;
  for (const Row& row : table.rows) {
    Guess guess{MakeStrategy(v1::STRATEGY_KIND_CUSTOM, "recorded")};
    for (const auto& [name, values] : codes) {
      if (values.size() > 1)
        (*guess.strategy.mutable_parameters())[name] = values.at(row.configuration->at(name));
    }
    recording.space.Add(guess);
    recording.times_us.resize(recording.space.size(), row.time * 1e3);  // A repeat adds nothing.
  }
  return recording;
}

expression::Value ValueOfJson(const Json& value) {
  if (value.is_boolean()) return expression::Value(value.get<bool>());
  if (value.is_number_integer()) return expression::Value(value.get<int64_t>());
  if (value.is_number()) return expression::Value(value.get<double>());
  return expression::Value(value.is_string() ? value.get<std::string>() : value.dump());
}

Ranking RankingOf(Table table) {
  std::erase_if(table.rows, [](const Row& row) { return std::isinf(row.time); });
  std::ranges::stable_sort(table.rows, {}, &Row::time);
  Ranking ranking{{table.parameters.begin(), table.parameters.end()}, {}};
  for (const Row& row : table.rows) {
    expression::Value::List& values = ranking.rows.emplace_back();
    for (const std::string& name : table.parameters)
      values.push_back(ValueOfJson(row.configuration->at(name)));
  }
  return ranking;
}

template <typename Convert>
StatusOr<std::invoke_result_t<Convert, Table>> FromFile(std::string content,
                                                        const Convert& convert) {
  HONE_ASSIGN_OR_RETURN(content, Gunzipped(std::move(content)));
  HONE_ASSIGN_OR_RETURN(const Json file, ParseResults(std::move(content)));
  if (!file.contains("cache") && !file.contains("results"))
    return BadInput("it has neither a Kernel Tuner file's 'cache' nor a T4 file's 'results'");
  try {
    const Table table = file.contains("results") ? FromT4(file) : FromCache(file);
    if (std::ranges::all_of(table.rows, [](const Row& row) { return std::isinf(row.time); }))
      return BadInput("no configuration in it has a time");
    return convert(table);
  } catch (const Json::exception& error) {
    const std::string_view message = error.what();
    return BadInput("it is malformed: {}", message.substr(message.find(']') + 2));
  }
}

}  // namespace

StatusOr<Recording> ParseRecording(std::string content) {
  return FromFile(std::move(content), RecordingOf);
}

StatusOr<Ranking> ParseRanking(std::string content) {
  return FromFile(std::move(content), RankingOf);
}

}  // namespace hone
