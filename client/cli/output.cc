#include "client/cli/output.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "tuning/problem/names.h"
#include "tuning/problem/text.h"

namespace hone::cli {
namespace {

Json GuessJson(const v1::Answer& answer) {
  if (answer.predicted_by().empty()) return Json::object();
  return {{"predicted_by", answer.predicted_by()},
          {"estimated_us", TimeJson(answer.estimated_us())}};
}

Json LaneJson(const v1::Lane& lane) {
  return {{"device", lane.device()},
          {"strategy", StrategyText(lane.strategy())},
          {"rows", lane.rows()},
          {"batches", lane.batches()},
          {"streams", lane.streams()},
          {"start_us", std::round(lane.start_us())},
          {"end_us", std::round(lane.end_us())},
          {"allocations", lane.allocations()},
          {"module_loads", lane.module_loads()},
          {"peer_copies", lane.peer_copies()},
          {"memory", std::vector(lane.memory().begin(), lane.memory().end())}};
}

Json AnswerJson(const v1::Answer& answer) {
  Json object = {{"problem", answer.label()},
                 {"source", NameOf(answer.source())},
                 {"strategy", StrategyText(answer.strategy())},
                 {"time_us", answer.time_us() > 0 ? TimeJson(answer.time_us()) : Json(0)},
                 {"default_time_us", TimeJson(answer.default_time_us())},
                 {"kind", NameOf(answer.strategy().kind())},
                 {"device", answer.device()},
                 {"workspace_bytes", answer.plan().workspace_bytes()},
                 {"key", answer.key()},
                 {"revision", answer.revision()},
                 {"saved", answer.saved()}};
  object.update(MarksJson(answer));
  if (answer.joules() > 0) object["joules"] = answer.joules();
  if (!answer.measured_on().empty()) object["measured_on"] = answer.measured_on();
  if (!answer.proxy().empty()) object["proxy"] = answer.proxy();
  object.update(GuessJson(answer));
  if (answer.has_error()) object["error"] = answer.error();
  for (const v1::Lane& lane : answer.lanes()) object["lanes"].push_back(LaneJson(lane));
  return object;
}

void PrintAnswerText(const v1::Answer& answer) {
  std::string outcome = answer.time_us() > 0 ? TimeText(answer.time_us()) : "not measured";
  if (answer.estimated_us() > 0) outcome = "about " + TimeText(answer.estimated_us());
  if (answer.joules() > 0) outcome += ", " + EnergyText(answer.joules());
  if (answer.default_time_us() > 0) {
    outcome += fmt::format(", {} the default's speed",
                           GainText(answer.default_time_us(), answer.time_us()));
  }
  fmt::print("{}: {} ({}{})\n  {}\n", Harmless(answer.label()), outcome, NameOf(answer.source()),
             MarksText(answer), Harmless(StrategyText(answer.strategy())));
  if (!answer.measured_on().empty() && answer.measured_on() != answer.label())
    fmt::print("  measured on {}\n", Harmless(answer.measured_on()));
  if (!answer.proxy().empty()) fmt::print("  scaled up from {}\n", Harmless(answer.proxy()));
}

}  // namespace

void PrintJson(const Json& object) {
  fmt::print("{}\n", object.dump(-1, ' ', true, Json::error_handler_t::replace));
}

void PrintTable(Table table, const char* indent) {
  std::vector<size_t> widths(table.front().size());
  for (auto& row : table) {
    std::ranges::transform(row, row.begin(), Harmless);
    for (size_t i = 0; i < row.size(); ++i) widths[i] = std::max(widths[i], row[i].size());
  }
  for (const auto& row : table) {
    std::string line = indent;
    for (size_t i = 0; i < row.size(); ++i) line += fmt::format("{:{}}  ", row[i], widths[i]);
    fmt::print("{}\n", line.erase(line.find_last_not_of(' ') + 1));
  }
}

std::string TimeText(double microseconds) {
  if (microseconds >= 1e6) return fmt::format("{:.2f} s", microseconds / 1e6);
  if (microseconds >= 1e3) return fmt::format("{:.2f} ms", microseconds / 1e3);
  return fmt::format("{:.{}f} us", microseconds, microseconds >= 100 ? 1 : 2);
}

std::string EnergyText(double joules) {
  return joules >= 1 ? fmt::format("{:.4g} J", joules) : fmt::format("{:.4g} mJ", joules * 1e3);
}

std::string GainText(double default_us, double time_us) {
  return default_us > 0 && time_us > 0 ? fmt::format("{:.2f}x", default_us / time_us) : "";
}

Json TimeJson(double microseconds) {
  return microseconds > 0 ? Json(std::round(microseconds * 1e3) / 1e3) : Json();
}

void PrintAnswer(const v1::Answer& answer, bool json) {
  if (json) {
    PrintJson(AnswerJson(answer));
  } else {
    PrintAnswerText(answer);
  }
  if (!answer.skipped_reason().empty())
    fmt::print(stderr, "hone: not tuned: {}\n", HarmlessLines(answer.skipped_reason()));
  if (!answer.unsaved_reason().empty())
    fmt::print(stderr, "hone: not saved: {}\n", answer.unsaved_reason());
}

}  // namespace hone::cli
