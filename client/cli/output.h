// What the commands print, for people and as JSON.
#pragma once

#include <nlohmann/json.hpp>
#include <string>
#include <vector>

#include "hone/v1/messages.pb.h"

namespace hone::cli {

using Json = nlohmann::ordered_json;

// One object on one line.
void PrintJson(const Json& object);

// Columns padded to their widest cell. The first row is the heading. Control characters are
// escaped.
using Table = std::vector<std::vector<std::string>>;
void PrintTable(Table table, const char* indent = "");

// In the unit that suits it, with three or four digits.
std::string TimeText(double microseconds);

std::string EnergyText(double joules);

// Such as "1.08x"; empty if either time is unknown.
std::string GainText(double default_us, double time_us);

// Null where nothing was measured.
Json TimeJson(double microseconds);

// An answer's or a verdict's marks, such as ", incomplete".
std::string MarksText(const auto& marked) {
  return std::string(marked.incomplete() ? ", incomplete" : "") +
         (marked.provisional() ? ", provisional" : "") +
         (marked.constrained() ? ", constrained" : "");
}

Json MarksJson(const auto& marked) {
  return {{"incomplete", marked.incomplete()},
          {"provisional", marked.provisional()},
          {"constrained", marked.constrained()}};
}

// A warning follows on standard error if a verdict is not saved.
void PrintAnswer(const v1::Answer& answer, bool json);

}  // namespace hone::cli
