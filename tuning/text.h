// Canonical text: what is hashed, stored and shown. Protobuf's bytes are not canonical.
#pragma once

#include <fmt/core.h>

#include <map>
#include <string>

#include "hone/v1/verdict.pb.h"

namespace hone {

// " name=value" for each entry, in the order of the names.
template <typename Value>
std::string PairsText(const google::protobuf::Map<std::string, Value>& pairs) {
  std::string text;
  for (const auto& [name, value] : std::map<std::string, Value>(pairs.begin(), pairs.end())) {
    text += fmt::format(" {}={}", name, value);
  }
  return text;
}

// Such as "hopper stages=4 tile_m=128". Equal texts mean equal strategies within a family.
std::string StrategyText(const v1::Strategy& strategy);

// Such as "matmul f32[2,3] f32[3,4] -> f32[2,4]". Takes a problem with canonical tensors.
std::string ProblemText(const v1::Problem& problem);

// The key for the time of `problem` with cold caches, as the daemon measures it.
v1::Key MakeKey(const v1::Problem& problem, const v1::Environment& environment,
                const std::string& candidates);

}  // namespace hone
