// Canonical text: what is hashed, stored and shown. Protobuf's bytes are not canonical.
#pragma once

#include <absl/container/inlined_vector.h>
#include <fmt/core.h>

#include <algorithm>
#include <map>
#include <string>

#include "hone/v1/verdict.pb.h"

namespace hone {

// " name=value" for each entry, in the order of the names.
template <typename Value>
std::string PairsText(const google::protobuf::Map<std::string, Value>& pairs) {
  absl::InlinedVector<std::pair<std::string_view, const Value*>, 16> sorted;
  for (const auto& [name, value] : pairs) sorted.emplace_back(name, &value);
  std::ranges::sort(sorted);
  std::string text;
  for (const auto& [name, value] : sorted)
    fmt::format_to(std::back_inserter(text), " {}={}", name, *value);
  return text;
}

// Such as "hopper stages=4 tile_m=128". Equal texts mean equal strategies within a family.
std::string StrategyText(const v1::Strategy& strategy);

// Such as "matmul f32[2,3] f32[3,4] -> f32[2,4]". Takes a problem with canonical tensors.
std::string ProblemText(const v1::Problem& problem);

v1::Key MakeKey(v1::Problem problem, const v1::Environment& environment,
                const std::string& candidates, v1::TimingMode mode,
                const std::string& measured_by = "daemon",
                v1::Objective objective = v1::OBJECTIVE_TIME);

// What the key's id must be.
std::string IdOf(const v1::Key& key);

// All of a key but its problem: how and where it is measured.
std::string SettingText(const v1::Key& key);

// How two keys' settings differ, such as "driver: 12.9, now 13.0". Empty if they do not.
std::string Changes(const v1::Key& before, const v1::Key& now);

// What the key would be under the other's driver.
v1::Key UnderDriverOf(v1::Key key, const v1::Key& other);

// With control characters written as \xNN, so that a terminal or a log takes all of it for text.
std::string Harmless(std::string_view text);

// The same, but it keeps tabs and line breaks, and puts `indent` after each of those breaks.
std::string HarmlessLines(std::string_view text, std::string_view indent = "");

}  // namespace hone
