#include "config/terms.h"

#include <absl/strings/str_split.h>
#include <fmt/format.h>

#include "base/hash.h"

namespace hone {
namespace {

HardLimits ParseLimits(const std::string& text) {
  HardLimits limits;
  const std::vector<std::string> counts = absl::StrSplit(text, ',');
  for (size_t i = 0; i < std::min(counts.size(), limits.most.size()); ++i)
    limits.most.at(i) = ParseCount(counts[i]).value_or(0);
  return limits;
}

}  // namespace

Digests DigestsOf(const std::vector<DaemonSetting>& settings) {
  Digests digests;
  for (const DaemonSetting& setting : settings)
    digests.emplace(setting.name, Hash(setting.value).substr(0, 16));
  return digests;
}

std::string DigestOfCompilers() {
  Variables variables = EnvironmentVariables();
  const std::string both = variables["CC"] + '\n' + variables["CXX"];
  return both == "\n" ? "" : Hash(both).substr(0, 16);
}

Terms Terms::Of(const Config& config, bool starts_daemon) {
  Terms terms{.settings = DigestsOf(ChosenDaemonSettings(config)),
              .starts_daemon = starts_daemon,
              .shapes_daemon = starts_daemon && config.shapes_daemon,
              .limits = starts_daemon ? HardLimits::OfThisProcess() : HardLimits(),
              .standing = starts_daemon ? config.standing : Config::Standing(),
              .compilers = starts_daemon ? DigestOfCompilers() : ""};
  // Each request says so, which any daemon obeys. The client's own is frozen as a whole.
  if (config.frozen && !terms.shapes_daemon) terms.settings.erase("tuning.frozen");
  return terms;
}

std::string Terms::Text() const {
  std::vector<std::string> items;
  if (starts_daemon) items.emplace_back("starts");
  if (shapes_daemon) items.emplace_back("shapes");
  if (limits != HardLimits())
    items.push_back(fmt::format("limits={}", fmt::join(limits.most, ",")));
  if (!standing.path.empty())
    items.push_back(fmt::format("standing={},{}", standing.path, standing.settings));
  if (!compilers.empty()) items.push_back("compilers=" + compilers);
  for (const auto& [name, digest] : settings) items.push_back(fmt::format("{}={}", name, digest));
  return fmt::to_string(fmt::join(items, " "));
}

Terms Terms::Parse(std::string_view text) {
  Terms terms;
  for (const absl::string_view item :
       absl::StrSplit(absl::string_view(text.data(), text.size()), ' ', absl::SkipEmpty())) {
    const std::pair<std::string, std::string> entry = absl::StrSplit(item, absl::MaxSplits('=', 1));
    if (entry.first == "starts") {
      terms.starts_daemon = true;
    } else if (entry.first == "shapes") {
      terms.shapes_daemon = true;
    } else if (entry.first == "limits") {
      terms.limits = ParseLimits(entry.second);
    } else if (entry.first == "standing") {
      const std::pair<std::string, std::string> parts = absl::StrSplit(entry.second, ',');
      terms.standing = {parts.first, parts.second};
    } else if (entry.first == "compilers") {
      terms.compilers = entry.second;
    } else {
      terms.settings.insert(entry);
    }
  }
  return terms;
}

}  // namespace hone
