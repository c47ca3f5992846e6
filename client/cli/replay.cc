// The command that runs the search over a recorded space.
#include <algorithm>
#include <atomic>
#include <thread>

#include "client/cli/commands.h"
#include "client/cli/output.h"
#include "client/formats/recorded_space.h"
#include "client/formats/text_file.h"
#include "tuning/problem/names.h"

namespace hone::cli {

Status ReplayFile(const Invocation& invocation, const Connection&) {
  const StatusOr<v1::Search> search =
      invocation.search.empty() ? v1::SEARCH_GUIDED : ParseName<v1::Search>(invocation.search);
  if (!search.ok()) return Within("--search", search.status());
  const std::string& path = invocation.words.front();
  HONE_ASSIGN_OR_RETURN(std::string content, ReadInput(path));
  const StatusOr<Recording> recording = ParseRecording(std::move(content));
  if (!recording.ok()) return Within(path, recording.status());

  const size_t evaluations = invocation.evaluations > 0 ? invocation.evaluations : 400;
  std::vector<std::optional<size_t>> needed(invocation.seeds);
  {
    std::atomic<size_t> next = 0;
    std::vector<std::jthread> threads(std::clamp(std::thread::hardware_concurrency(), 1U, 8U));
    for (std::jthread& thread : threads) {
      thread = std::jthread([&] {
        for (size_t seed = next++; seed < needed.size(); seed = next++)
          needed[seed] = Replay(*recording, *search, evaluations, seed);
      });
    }
  }

  if (invocation.json) {
    Json runs = Json::array();
    for (const std::optional<size_t>& count : needed) runs.push_back(count ? Json(*count) : Json());
    PrintJson({{"file", path},
               {"configurations", recording->space.size()},
               {"search", NameOf(*search)},
               {"evaluations_to_5_percent", runs}});
    return OkStatus();
  }
  fmt::print("{}: {} configurations, {} search, {} seeds\n", path, recording->space.size(),
             NameOf(*search), needed.size());
  Table table = {{"evaluations", "runs within 5% of the best"}};
  for (size_t by = 25, last = 0; last < evaluations; by *= 2) {
    last = std::min(by, evaluations);
    const size_t runs = std::ranges::count_if(
        needed, [&](const auto& count) { return count.value_or(SIZE_MAX) <= last; });
    table.push_back({std::to_string(last), fmt::format("{}%", 100 * runs / needed.size())});
  }
  PrintTable(table, "  ");
  return OkStatus();
}

}  // namespace hone::cli
