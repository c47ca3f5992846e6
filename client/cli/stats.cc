#include "client/cli/stats.h"

#include <absl/strings/str_replace.h>
#include <fmt/format.h>

#include "client/cli/commands.h"
#include "client/cpp/connection/device.h"
#include "tuning/problem/text.h"
#include "tuning/verdict/select.h"

namespace hone::cli {
namespace {

Json Known(double value) { return value > 0 ? Json(value) : Json(); }

std::string Shown(double value, const char* unit) {
  if (value >= 1) return fmt::format("{:.{}f}{}", value, value >= 100 ? 0 : 1, unit);
  return value > 0 ? fmt::format("{:.2g}{}", value, unit) : "";
}

Json RowJson(const v1::OperationStats& row) {
  return {{"operation", row.operation()},
          {"device", row.device()},
          {"family", row.family()},
          {"calls", row.hits() + row.misses()},
          {"hit_rate", HitRate(row)},
          {"mean_time_us", TimeJson(row.mean_time_us())},
          {"gb_per_s", Known(row.bytes_per_second() / 1e9)},
          {"tflop_per_s", Known(row.operations_per_second() / 1e12)},
          {"percent_of_limit", Known(row.percent_of_limit())},
          {"gain", Known(row.gain())},
          {"tunes", row.tunes()},
          {"tune_s", row.tune_seconds()},
          {"saved_s", row.saved_seconds()},
          {"gained_s", row.gained_seconds()}};
}

// A spreadsheet runs text that begins like a formula, even in quotes.
std::string CsvCell(const Json& value) {
  if (!value.is_string()) return value.is_null() ? "" : value.dump();
  const std::string text = Harmless(value.get<std::string>());
  const size_t first = text.find_first_not_of(' ');
  const bool formula = first != std::string::npos && text.find_first_of("=+-@") == first;
  return fmt::format("\"{}{}\"", formula ? "'" : "", absl::StrReplaceAll(text, {{"\"", "\"\""}}));
}

void PrintCsv(const std::vector<v1::OperationStats>& rows) {
  std::vector<std::string> cells;
  for (const Json blank = RowJson({}); const auto& item : blank.items())
    cells.push_back(item.key());
  fmt::print("{}\n", fmt::join(cells, ","));
  for (const v1::OperationStats& row : rows) {
    std::ranges::transform(RowJson(row), cells.begin(), CsvCell);
    fmt::print("{}\n", fmt::join(cells, ","));
  }
}

void PrintOperations(const std::vector<v1::OperationStats>& rows) {
  Table table = {{"operation", "device", "calls", "hits", "mean time", "GB/s", "TFLOP/s",
                  "of limit", "gain", "tuning spent", "tuning avoided", "run time gained"}};
  for (const v1::OperationStats& row : rows) {
    table.push_back({row.operation(), row.device(), std::to_string(row.hits() + row.misses()),
                     fmt::format("{:.0f}%", 100 * HitRate(row)),
                     row.mean_time_us() > 0 ? TimeText(row.mean_time_us()) : "",
                     Shown(row.bytes_per_second() / 1e9, ""),
                     Shown(row.operations_per_second() / 1e12, ""),
                     Shown(row.percent_of_limit(), "%"), GainText(row.gain(), 1),
                     Shown(row.tune_seconds(), " s"), Shown(row.saved_seconds(), " s"),
                     Shown(row.gained_seconds(), " s")});
  }
  PrintTable(table);
}

// Empty if the invocation names no device.
StatusOr<std::string> ModelNamed(const Invocation& invocation, const Connection& daemon) {
  if (invocation.device.empty()) return "";
  HONE_ASSIGN_OR_RETURN(const v1::DeviceSelector selector,
                        internal::DeviceNamed(invocation.device, daemon));
  HONE_ASSIGN_OR_RETURN(const v1::ListDevicesResponse all, daemon.ListDevices());
  HONE_ASSIGN_OR_RETURN(const v1::Device* device, SelectDevice(all, selector));
  return device->environment().model();
}

}  // namespace

Json TotalsJson(const v1::GetStatsResponse& stats, const Connection& daemon) {
  Json object = {{"tunes", stats.tunes()},
                 {"hits", stats.hits()},
                 {"misses", stats.misses()},
                 {"verdicts", stats.verdicts()},
                 {"retunes", stats.retunes()},
                 {"queued", stats.queued()},
                 {"trials", stats.trials()},
                 {"compiles", stats.compiles()},
                 {"executions", stats.executions()},
                 {"launches", stats.launches()},
                 {"refusals", stats.refusals()},
                 {"workers", stats.workers()},
                 {"uptime_s", static_cast<int64_t>(stats.uptime_seconds())},
                 {"pid", stats.pid()},
                 {"address", daemon.address()},
                 {"frozen", stats.frozen()},
                 {"store", stats.store()},
                 {"store_bytes", stats.store_bytes()},
                 {"artifacts", stats.artifacts()},
                 {"artifact_bytes", stats.artifact_bytes()},
                 {"evicted", stats.evicted()}};
  if (!stats.dashboard().empty()) object["dashboard"] = stats.dashboard();
  if (!stats.store_error().empty()) object["store_error"] = stats.store_error();
  if (stats.fleet().empty()) return object;
  object.update(
      {{"fleet", stats.fleet()}, {"received", stats.received()}, {"published", stats.published()}});
  if (!stats.fleet_error().empty()) object["fleet_error"] = stats.fleet_error();
  return object;
}

Status Stats(const Invocation& invocation, const Connection& daemon) {
  HONE_ASSIGN_OR_RETURN(const std::string model, ModelNamed(invocation, daemon));
  HONE_ASSIGN_OR_RETURN(const v1::GetStatsResponse stats, daemon.GetStats());
  std::vector<v1::OperationStats> rows;
  const auto passes = [](const std::string& wanted, const std::string& value) {
    return wanted.empty() || wanted == value;
  };
  for (const v1::OperationStats& row : stats.operations()) {
    if (passes(invocation.operation, row.operation()) && passes(model, row.device()) &&
        passes(invocation.family, row.family()))
      rows.push_back(row);
  }
  Json totals = TotalsJson(stats, daemon);
  if (invocation.format == "csv") {
    PrintCsv(rows);
  } else if (invocation.json || invocation.format == "json") {
    std::ranges::transform(rows, std::back_inserter(totals["operations"] = Json::array()), RowJson);
    PrintJson(totals);
  } else {
    Table table;
    for (const auto& [name, value] : totals.items())
      table.push_back({name, value.is_string() ? value.get<std::string>() : value.dump()});
    PrintTable(table);
    if (rows.empty()) return OkStatus();
    fmt::print("\n");
    PrintOperations(rows);
  }
  return OkStatus();
}

}  // namespace hone::cli
