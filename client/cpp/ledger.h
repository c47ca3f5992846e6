// What the processes of one `hone exec` have compiled, tuned and reused.
//
// They share a folder, which kLedgerVariable names. Each appends lines "compiled 0", "tuned 0" or
// "reused SECONDS" to its file `events`.
#pragma once

#include <absl/strings/str_split.h>

#include <map>

#include "base/files.h"

namespace hone::internal {

inline constexpr const char* kLedgerVariable = "_HONE_LEDGER";

// One line for people.
inline std::string SummaryOfLedger(const std::filesystem::path& folder) {
  const std::string events = ReadFile(folder / "events").value_or("");
  if (events.empty()) return "nothing was compiled, tuned or reused";
  std::map<std::string, int64_t> counts;
  double seconds = 0;
  for (const absl::string_view line : absl::StrSplit(events, '\n', absl::SkipEmpty())) {
    const std::pair<std::string, std::string> event = absl::StrSplit(line, ' ');
    ++counts[event.first];
    seconds += std::strtod(event.second.c_str(), nullptr);
  }
  return fmt::format("compiled {}, tuned {}, reused {}, and spared up to {:.1f} s of such work",
                     counts["compiled"], counts["tuned"], counts["reused"], seconds);
}

}  // namespace hone::internal
