#include "server/devices/cards.h"

#include <absl/strings/ascii.h>

#include <algorithm>

namespace hone::server {
namespace {

using Ids = std::vector<std::string>;

// `allowed` is some of `all`, which ordinals count.
StatusOr<Ids> Named(const char* setting, const Ids& names, const Ids& all, const Ids& allowed) {
  Ids ids;
  for (const std::string& name : names) {
    const int64_t ordinal = ParseCount(name).value_or(INT64_MAX);
    const std::string& id = ordinal < std::ssize(all) ? all[ordinal] : name;
    if (std::ranges::count(all, id) == 0)
      return BadInput("{}: there is no GPU {}; this machine has {}", setting, name, all.size());
    if (std::ranges::count(allowed, id) == 0)
      return BadInput("{}: the GPU {} is not among gpu.devices", setting, name);
    if (std::ranges::count(ids, id) == 0) ids.push_back(id);
  }
  return ids;
}

std::string OptionsOf(const Config& config) {
  std::string options;
  if (config.optimization_level == Optimization::kDebug) options += " --generate-line-info";
  if (config.optimization_level >= Optimization::kPerformance)
    options += " --extra-device-vectorization";
  if (config.optimization_level == Optimization::kExtreme) options += " --use_fast_math";
  return std::string(absl::StripAsciiWhitespace(options + " " + config.compiler_options));
}

}  // namespace

StatusOr<v1::ListDevicesResponse> ConfigureCards(v1::ListDevicesResponse probed,
                                                 const Config& config) {
  auto& devices = *probed.mutable_devices();
  Ids all(devices.size() - 1);
  std::ranges::transform(devices.begin(), devices.end() - 1, all.begin(), &v1::Device::id);
  HONE_ASSIGN_OR_RETURN(const Ids allowed,
                        Named("gpu.devices", config.gpus.empty() ? all : config.gpus, all, all));
  // The default is the first card that there is, if there is any.
  const auto preferring = [&](const char* setting, const Ids& names) -> StatusOr<Ids> {
    if (names != Ids{"0"} || (config.origins.contains(setting) && !all.empty()))
      return Named(setting, names, all, allowed);
    return Ids(allowed.begin(), allowed.begin() + (allowed.empty() ? 0 : 1));
  };
  HONE_ASSIGN_OR_RETURN(const Ids one, preferring("gpu.device_id", {config.device_id}));
  HONE_ASSIGN_OR_RETURN(const Ids several,
                        preferring("gpu.preferred_gpu_ids", config.preferred_gpu_ids));
  for (const std::string& id : config.enable_multi_gpu ? several : one) probed.add_preferred(id);

  const auto is_barred = [&](const v1::Device& card) {
    return std::ranges::count(allowed, card.id()) == 0;
  };
  devices.erase(std::remove_if(devices.begin(), devices.end() - 1, is_barred), devices.end() - 1);
  const std::string options = OptionsOf(config);
  for (int i = 0; i + 1 < devices.size() && !options.empty(); ++i)
    (*devices[i].mutable_environment()->mutable_versions())["options"] = options;
  return probed;
}

}  // namespace hone::server
